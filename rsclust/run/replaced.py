"""Comparing a map from labels with the one that it is about to replace."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

from rsclust.core.block import Block
from rsclust.core.errors import Note, RsclustError
from rsclust.core.grid import Window
from rsclust.core.legend import class_key
from rsclust.core.wording import first_few
from rsclust.report.batch import Summary
from rsclust.report.progress import Move, Replaced
from rsclust.run.tally import count_pairs
from rsclust.scenes.blocks import Engine
from rsclust.scenes.class_map import ClassMap, load_map

_MOST_MOVES = 3


def compare_with_replaced(summary: Summary, target: Path, staged: Path, engine: Engine) -> None:
    """Add to the summary what changed. An old map that cannot be compared stops nothing."""
    if not (summary.training and target.is_file()):
        return
    with suppress(RsclustError), load_map(str(target)) as old, load_map(str(staged)) as new:
        if old.grid != new.grid or old.holds_clusters or not old.names:
            return
        now = _codes_now(old, new)
        summary.replaced = _compared(old, new, now, engine)
        if moved := [old.names[code] for code, to in now.items() if to != code]:
            said = (
                f"The code of {first_few(moved)} differs from that in the map that was replaced; "
                "--legend keeps the codes from one run to the next."
            )
            summary.notes.append(Note(said, "codes-changed"))


def _codes_now(old: ClassMap, new: ClassMap) -> dict[int, int]:
    """The new code of each old class that is still there: by name or, lacking one, by code."""
    before, after = old.titles, new.titles
    by_name = {class_key(name): code for code, name in after.items()}
    now = {}
    for code, name in old.names.items():
        unnamed = code not in before or (code not in after and class_key(name) not in by_name)
        if code in new.names and (unnamed or class_key(name) == class_key(new.names[code])):
            now[code] = code
        elif class_key(name) in by_name:
            now[code] = by_name[class_key(name)]
    return now


def _compared(old: ClassMap, new: ClassMap, now: dict[int, int], engine: Engine) -> Replaced | None:
    table = np.full(1 << 16, new.missing, new.dtype)
    table[list(now)] = list(now.values())
    in_place = all(now.get(code) == code for code in old.names)

    def count(window: Window, block: Block) -> tuple[int, dict[tuple[int, int], int]]:
        before, after = old.codes(old.read(window)), new.codes(block)
        both = (before != old.missing) & (after != new.missing)
        moves = {}
        if (changed := both & ((before if in_place else table[before]) != after)).any():
            was, became, sizes = (v.tolist() for v in count_pairs(before[changed], after[changed]))
            moves = dict(zip(zip(was, became, strict=True), sizes, strict=True))
        return int(np.count_nonzero(both)), moves

    pixels, moves = 0, Counter[tuple[int, int]]()
    for _, (shared, found) in engine.map_blocks("Comparing", new, count):
        pixels += shared
        moves.update(found)
    largest = sorted(moves.items(), key=lambda move: (-move[1], move[0]))[:_MOST_MOVES]
    named = [Move(old.names.get(a, str(a)), new.names[b], size) for (a, b), size in largest]
    return Replaced(pixels, moves.total(), named) if pixels else None
