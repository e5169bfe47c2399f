"""How often the interval by polygon holds the true accuracy, as a Markdown table."""

from itertools import product

import numpy as np
from support.fields import KINDS, coverage

ACCURACIES = 0.5, 0.7, 0.85, 0.95
SPREADS = 0.3, 1, 1.5
DRAWS = 1000


def main() -> None:
    print("| Fields | Spread of sizes | Coverage on the worst map | Mean coverage | Mean width |")
    print("|--:|--:|--:|--:|--:|")
    cases = list(product(KINDS, ACCURACIES))
    for spread, count in product(SPREADS, (10, 30, 100)):
        covered, widths = 100 * np.array([coverage(*c, spread, count, DRAWS) for c in cases]).T
        figures = f"{covered.min():.1f} | {covered.mean():.1f} | {widths.mean():.0f}"
        ratio = np.exp(2 * 1.645 * spread)  # Of the 95th percentile to the 5th.
        print(f"| {count} | {ratio:.0f} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
