"""The errors that a user can act on. Each message is one line that names a file and a cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class FlawspotError(Exception):
    """Base of every error caused by input or environment, as opposed to a bug."""


class ImageError(FlawspotError):
    """An image cannot be read."""


class DataError(FlawspotError):
    """Labelled data cannot be read or used."""


class ModelError(FlawspotError):
    """A model file cannot be opened, or its output cannot be trusted."""


class RecipeError(FlawspotError):
    """A recipe cannot be opened or does not fit its model."""


class PoseError(FlawspotError):
    """The part cannot be found in an image, or not beyond doubt."""


def describe_invalid(error: "ValidationError") -> str:
    """The first fault that pydantic found, as `key: cause`."""
    faults = error.errors()
    # A mistyped key also shows as a missing one; the mistyped one is the cause.
    fault = next((f for f in faults if f["type"] == "extra_forbidden"), faults[0])
    cause = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"]
    cause = cause.removeprefix("Value error, ")
    key = ".".join(str(part) for part in fault["loc"])
    return f"{key}: {cause}" if key else cause


@contextmanager
def needs_extra(extra: str, command: str) -> Iterator[None]:
    """Turn a failed import into a message that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise FlawspotError(
            f"{command} needs the '{extra}' extra ({error.name} is not installed). "
            f'In flawspot\'s folder, run: pip install ".[{extra}]"'
        ) from error


def not_run(error: Exception) -> ModelError:
    return ModelError(f"its graph could not be run ({str(error).strip().splitlines()[-1]})")
