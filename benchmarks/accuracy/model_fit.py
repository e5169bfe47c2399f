"""Count the crops of a fitted scene, and the spoilt copies of it, that are flagged as a poor fit.

No crop should be, and every copy that changes a tenth of the map or more.
Crops are tried with coordinates and as bare arrays. Copies have
an offset added or taken away, or half the gain. The exit status is 1 if any verdict is wrong.
"""

import argparse
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from rasterio.errors import NotGeoreferencedWarning
from support.fit_trials import METHODS, SCENES, Ground, as_released, verdict

import rsclust
from rsclust.model.model import Model


def copy_verdict(model: Model, ground: Ground, copy: np.ndarray) -> str:
    if (found := verdict(model, ground.written(copy))) != "passed":
        return found
    before, now = (rsclust.predict(model, ground.written(p)) for p in (ground.pixels, copy))
    return "harmless" if np.mean((before != now)[before != model.legend.nodata]) < 0.1 else found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=list(SCENES), help=", ".join(SCENES))
    parser.add_argument("--crops", type=int, default=20, help="random crops for each model")
    parser.add_argument("--released", action="store_true", help="judge as for models of 0.1.0")
    arguments, wrong = parser.parse_args(), 0
    warnings.simplefilter("ignore", NotGeoreferencedWarning)
    print("| Scene | Models | Crops | Flagged | Copies | Warned | Refused | Harmless | Missed |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for name in arguments.scenes:
        crops, copies = Counter[str](), Counter[str]()
        with tempfile.TemporaryDirectory() as work:
            ground = Ground(name, Path(work))
            models = [*filter(None, map(ground.fit, METHODS))]
            for model in map(as_released, models) if arguments.released else models:
                for crop in ground.crops(model, arguments.crops):
                    crops.update([verdict(model, ground.written(*crop)), verdict(model, crop[0])])
                copies.update(copy_verdict(model, ground, copy) for copy in ground.spoilt())
        flagged = crops.total() - crops["passed"]
        wrong += flagged + copies["passed"]
        verdicts = [copies[word] for word in ("warned", "refused", "harmless", "passed")]
        row = [name, len(models), crops.total(), flagged, copies.total(), *verdicts]
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    raise SystemExit(bool(wrong))


if __name__ == "__main__":
    main()
