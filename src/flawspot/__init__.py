"""Visual inspection for production lines: train a detector, then get OK or NG for each part."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flawspot.api.ablate import ablate as ablate
    from flawspot.api.anchors import anchors as anchors
    from flawspot.api.calibrate import calibrate as calibrate
    from flawspot.api.check import check as check
    from flawspot.api.compress import compress as compress
    from flawspot.api.convert import convert as convert
    from flawspot.api.demo import demo as demo
    from flawspot.api.detect import detect as detect
    from flawspot.api.eval import eval as eval
    from flawspot.api.export import export as export
    from flawspot.api.inspect import inspect as inspect
    from flawspot.api.label import label as label
    from flawspot.api.records import records as records
    from flawspot.api.replay import replay as replay
    from flawspot.api.serve import serve as serve
    from flawspot.api.teach import teach as teach
    from flawspot.api.train import train as train
    from flawspot.api.validate import validate as validate
    from flawspot.detections import Detections as Detections
    from flawspot.errors import FlawspotError as FlawspotError
    from flawspot.inspection.recipe import Recipe as Recipe
    from flawspot.inspection.recipe import load_recipe as load_recipe
    from flawspot.inspection.verdict import Inspection as Inspection
    from flawspot.runtime.model import Model as Model
    from flawspot.runtime.model import load_model as load_model

# Names load on first use, so that importing flawspot, and `flawspot --help`, cost nothing.
_COMMANDS = (
    "ablate anchors calibrate check compress convert demo detect eval export inspect label records "
    "replay serve teach train validate"
)
_HOMES = {
    **{name: f"api.{name}" for name in _COMMANDS.split()},
    "Detections": "detections",
    "FlawspotError": "errors",
    "Inspection": "inspection.verdict",
    "Model": "runtime.model",
    "Recipe": "inspection.recipe",
    "load_model": "runtime.model",
    "load_recipe": "inspection.recipe",
}


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("flawspot")
    if name not in _HOMES:
        raise AttributeError(f"module 'flawspot' has no attribute '{name}'")
    return getattr(import_module(f"flawspot.{_HOMES[name]}"), name)
