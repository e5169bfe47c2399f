"""How a round of labelling went: which classes are weak, and what changed since the last map."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from rsclust.core.diagnostics import CrossValidation
from rsclust.report.text import MOST_ROWS, Rows, percent, printable, shortened, table


class Move(Struct):
    before: str
    after: str
    pixels: int


class Replaced(Struct):
    """Of the `pixels` that both maps classify, how many `changed`, and the largest `moves`."""

    pixels: int
    changed: int
    moves: list[Move]

    def sentence(self) -> str:
        if not self.changed:
            return "Since the map that was replaced, no pixel changed class."
        moves = ", ".join(
            f"{move.before} to {move.after} {self._share(move.pixels)}" for move in self.moves
        )
        share = self._share(self.changed)
        return printable(f"Since the map that was replaced, {share} changed class: {moves}.")

    def _share(self, count: int) -> str:
        return percent(count / self.pixels) if 1000 * count >= self.pixels else "under 0.1%"


def held_out_rows(scores: CrossValidation, named: Callable[[str], str] = str) -> Rows:
    """The weakest class comes first."""
    rows = [["Class", "Most often taken for", "Held-out labels matched"]]
    for name, rate in sorted(scores.by_class.items(), key=lambda c: 2 if c[1] is None else c[1]):
        rival, share = scores.taken_for.get(name, ("", None))
        rows.append([name, rival and f"{named(rival)} ({percent(share)})", percent(rate)])
    return rows


def held_out_lines(scores: CrossValidation) -> list[str]:
    short = partial(shortened, length=28)
    rows = [[short(name), *cells] for name, *cells in held_out_rows(scores, short)]
    lines = ["", table(rows[: 1 + MOST_ROWS], left=2)]
    if scores.taken_for:
        name = min(scores.taken_for, key=lambda name: scores.by_class[name] or 0)
        rival, share = scores.taken_for[name]
        how = f"{percent(share)} of its labels were taken for {rival}"
        lines += [
            "",
            printable(f"Weakest class: {name}; {how}."),
            "Labels on hard ground lower these figures even as the map improves; to compare rounds, "
            "use one --reference.",
        ]
    return lines
