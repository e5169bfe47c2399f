"""Giving a model a least confidence, below which pixels are unclassified."""

from msgspec.structs import replace

from rsclust.core.errors import LimitError
from rsclust.core.legend import MAX_CODE, Legend, MapClass, class_key
from rsclust.model.model import Doubt, Model, Recoded

UNCLASSIFIED = "unclassified"
_GREYS = ("#d9d9d9", "#969696", "#525252")


def with_min_confidence(model: Model, least: float | None) -> Model:
    """None leaves the model as it is, and so does 0 unless it has a least confidence to lift."""
    if least is None or not (least or model.doubt):
        return model
    model, code = (model, model.doubt.code) if model.doubt else _with_unclassified(model)
    return replace(model, doubt=Doubt(float(least), code, tuple(model.map_codes)))


def _with_unclassified(model: Model) -> tuple[Model, int]:
    """The model with such a class, unless the user's legend has one, and its fitted code."""
    legend = old = model.legend
    code = next((c.code for c in old.classes if class_key(c.name) == UNCLASSIFIED), None)
    if code is None:
        if (code := old.codes[-1] + 1) > MAX_CODE:
            raise LimitError(
                f"--min-confidence needs a code after the last class's, {MAX_CODE}; use lower codes."
            )
        taken = {entry.colour for entry in old.classes}
        colour = next((grey for grey in _GREYS if grey not in taken), _GREYS[0])
        legend = Legend.of([*old.classes, MapClass(code, UNCLASSIFIED, colour)], old.clusters)
    if not model.recoded:
        return replace(model, legend=legend), code
    kept = ((legend.nodata or 0) if own == old.nodata else own for own in model.map_codes)
    fitted = model.fitted_codes[-1] + 1
    recoded = Recoded((*model.fitted_codes, fitted), (*kept, code))
    return replace(model, legend=legend, recoded=recoded), fitted
