"""Whether imagery resembles what a model was fitted on."""

import numpy as np

from rsclust.core.errors import InputError
from rsclust.model.model import Model

# Cloud and snow are about ten times as bright as land; counts are 40 to 10,000 times reflectance.
_OTHER_UNITS_OVERALL = 25
_OTHER_UNITS_IN_ONE_BAND = 1000


def require_same_units(name: str, model: Model, spectra: np.ndarray) -> None:
    """Refuse pixels (bands, pixels) whose values are plainly on another scale than the model's."""
    if spectra.size == 0:
        return
    found, fitted = np.abs(spectra).mean(axis=1), model.signatures.magnitudes
    comparable = np.flatnonzero((found > 0) & (fitted > 0))
    if comparable.size == 0:
        return
    apart = np.abs(np.log(found[comparable] / fitted[comparable]))
    overall = len(apart) > 1 and np.median(apart) > np.log(_OTHER_UNITS_OVERALL)
    if overall or apart.max() > np.log(_OTHER_UNITS_IN_ONE_BAND):
        worst = comparable[apart.argmax()]
        raise InputError(
            f"{name} is in other units than the model: band {model.recipe.spectrum[worst].label} "
            f"is about {found[worst]:.3g} here and was {fitted[worst]:.3g} in the fit; "
            "rescale the imagery or fit a new model."
        )
