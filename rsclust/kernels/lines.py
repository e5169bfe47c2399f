"""Roads, rivers and other lines that differ from the ground on both of their sides."""

import numpy as np

from rsclust.kernels.jit import kernel

_DIRECTIONS, _HALF_LENGTH, _TO_SIDE = 8, 5, 3
_FOOTHOLD = 0.3
_ANGLES = np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS
_HEADINGS = np.column_stack([np.sin(_ANGLES), np.cos(_ANGLES)])
_STEPS = np.arange(-_HALF_LENGTH, _HALF_LENGTH + 1)
# Offsets in rows and columns: (directions, steps, 2) along a line and (directions, 2) to its side.
_ALONG = np.rint(_HEADINGS[:, None] * _STEPS[:, None]).astype(np.int64)
_ACROSS = np.rint(_TO_SIDE * _HEADINGS[:, ::-1] * [1, -1]).astype(np.int64)
LINE_REACH = int((np.abs(_ALONG) + np.abs(_ACROSS)[:, None]).max())


def restore_lines(
    own: np.ndarray,
    own_labels: np.ndarray,
    features: np.ndarray,
    valid: np.ndarray,
    contrast: float,
    labels: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Give pixels back their `own` memberships where smoothing erased a line through them.

    That is a straight strip of 11 pixels whose mean features m stand out from those of the strips
    3 pixels to either side, a and b: (m - a) . (m - b) > `contrast`. At the edge of a field, one
    factor is near 0. The smoothed label must also have under 30% of the strip's `own` memberships,
    and more than that beside it. The pixel must pass the contrast and the 30% on its own too.
    `labels` and `shares` are changed; the other arrays have a halo of at least `LINE_REACH`.
    """
    strides = np.array([valid.shape[1], 1])
    own, features = (np.ascontiguousarray(each).reshape(len(each), -1) for each in (own, features))
    along, across, usable = _ALONG @ strides, _ACROSS @ strides, valid.ravel()
    _restore(own, own_labels, features, usable, along, across, contrast, labels, shares)


@kernel
def _restore(
    own: np.ndarray,
    own_labels: np.ndarray,
    features: np.ndarray,
    valid: np.ndarray,
    along: np.ndarray,
    across: np.ndarray,
    contrast: float,
    labels: np.ndarray,
    shares: np.ndarray,
) -> None:
    halo, width = (len(own_labels) - len(labels)) // 2, labels.shape[1]
    ridges, ways = np.empty(width, np.float32), np.empty(width, np.int32)
    least, length = np.float32(contrast), 2 * _HALF_LENGTH + 1
    for row in range(len(labels)):
        start = (row + halo) * own_labels.shape[1] + halo
        kinds, smoothed = own_labels[row + halo, halo:], labels[row]
        # Cheap tests on whole rows leave few pixels and directions, a bit each, for the strips.
        for column in range(width):
            ways[column] = 0
        for way in range(_DIRECTIONS):
            for column in range(width):
                ridges[column] = 0
            for band in range(len(features)):
                line, side = features[band, start:], across[way]
                left, right = features[band, start - side :], features[band, start + side :]
                for column in range(width):
                    ridges[column] += (line[column] - left[column]) * (line[column] - right[column])
            bit = np.int32(1 << way)
            for column in range(width):
                ways[column] |= bit if ridges[column] > least else np.int32(0)
        for column in range(width):
            if ways[column] == 0 or kinds[column] == smoothed[column]:
                continue
            here, label = start + column, smoothed[column]
            left_over = ways[column] if own[label, here] < _FOOTHOLD else 0
            for way in range(_DIRECTIONS):
                if not left_over >> way:
                    break
                if not left_over >> way & 1:
                    continue
                side, claimed, beside = across[way], np.float32(0), np.float32(0)
                for step in range(length):
                    claimed += own[label, np.uint64(here + along[way, step])]
                if claimed >= _FOOTHOLD * length:
                    continue
                for step in range(length):
                    at = here + along[way, step]
                    beside += own[label, np.uint64(at - side)] + own[label, np.uint64(at + side)]
                if beside < 2 * _FOOTHOLD * length:
                    continue
                if _ridge(features, valid, here, along[way], side) > contrast:
                    smoothed[column] = kinds[column]
                    for plane in range(len(shares)):
                        shares[plane, row, column] = own[plane, here]
                    break


@kernel
def _ridge(
    features: np.ndarray, valid: np.ndarray, here: int, along: np.ndarray, side: int
) -> float:
    """(m - a) . (m - b) of three strips, or 0 if they touch nodata."""
    for offset in along:
        if not valid[here + offset] & valid[here + offset - side] & valid[here + offset + side]:
            return 0.0
    ridge = 0.0
    for band in range(len(features)):
        left = right = np.float32(0)
        for step in range(2 * _HALF_LENGTH + 1):
            at = here + along[step]
            value = features[band, np.uint64(at)]
            left += value - features[band, np.uint64(at - side)]
            right += value - features[band, np.uint64(at + side)]
        ridge += float(left * right)
    return ridge / len(along) ** 2
