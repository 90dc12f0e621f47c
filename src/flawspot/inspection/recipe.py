"""A recipe with its model, ready to judge parts."""

from collections.abc import Sequence
from pathlib import Path

from flawspot.errors import ImageError, ModelError, RecipeError
from flawspot.files import PathLike
from flawspot.images import ImageSource, name_of, read_image
from flawspot.inspection.health import contrast
from flawspot.inspection.recipefile import RecipeFile, read_recipe_file
from flawspot.inspection.verdict import Inspection, Reason
from flawspot.runtime.model import Model, load_model


class Recipe:
    """Made by `load_recipe`. Several threads may share one."""

    def __init__(self, rules: RecipeFile, model: Model) -> None:
        self.rules = rules
        self.model = model
        self.thresholds = {name: rule.threshold for name, rule in rules.defects.items()}

    def inspect(self, image: ImageSource, name: str | None = None) -> Inspection:
        """Judge one part. An image that cannot be judged gives ERROR and raises nothing."""
        name = name or name_of(image)
        try:
            pixels = read_image(image)
            if (seen := contrast(pixels)) < self.rules.image.least_contrast:
                raise ImageError(f"{name}: the frame is blank ({seen:g} grey levels of contrast)")
            found = self.model.detect(pixels, self.thresholds)
        except (ImageError, ModelError) as error:
            return Inspection(name, (Reason("image", str(error)),))
        defects = (detection for detection in found if detection.label in self.thresholds)
        return Inspection(name, tuple(map(Reason.for_defect, defects)))


def load_recipe(path: PathLike) -> Recipe:
    """Open a recipe and its model. A model that has changed since teaching is refused."""
    path = Path(path)
    rules = read_recipe_file(path)
    try:
        model = load_model(path.parent / rules.model.path)
    except ModelError as error:
        raise RecipeError(f"{path}: its model cannot be opened: {error}") from error
    if model.sha256 != rules.model.sha256:
        raise RecipeError(f"{path}: its model {model.path} has changed since teaching; teach again")
    _check_classes(path, [*rules.defects, *set(rules.ignore)], model.classes)
    return Recipe(rules, model)


def _check_classes(path: Path, named: Sequence[str], classes: Sequence[str]) -> None:
    for name in named:
        if name not in classes:
            raise RecipeError(f"{path}: the model has no class '{name}', only {', '.join(classes)}")
    for name in classes:  # a rule deleted by accident must not switch a check off
        if named.count(name) != 1:
            raise RecipeError(f"{path}: class '{name}' must be either under defects or in ignore")
