"""Tables of classes by pixels are made in pieces, so that memory does not grow with the classes."""

_CELLS = 1 << 20


def spans(columns: int, rows: int) -> list[slice]:
    """Consecutive pieces of a table's columns. There is always one."""
    step = max(1, _CELLS // rows)
    return [slice(start, min(start + step, columns)) for start in range(0, max(columns, 1), step)]
