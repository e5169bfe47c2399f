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
    and more than that beside it.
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
    halo, length = (len(own_labels) - len(labels)) // 2, 2 * _HALF_LENGTH + 1
    for row in range(len(labels)):
        for column in range(labels.shape[1]):
            kind, label = own_labels[row + halo, column + halo], labels[row, column]
            if kind == label:
                continue
            here = (row + halo) * own_labels.shape[1] + column + halo
            for way in range(_DIRECTIONS):
                side, ridge = across[way], np.float32(0)
                # Most pixels fail on their own, which spares the sums over three strips.
                for band in range(len(features)):
                    value = features[band, here]
                    left, right = features[band, here - side], features[band, here + side]
                    ridge += (value - left) * (value - right)
                if ridge <= contrast / 2:
                    continue
                claimed, beside, whole = np.float32(0), np.float32(0), True
                for step in range(length):
                    at = here + along[way, step]
                    claimed += own[label, at]
                if claimed >= _FOOTHOLD * length:
                    continue
                for step in range(length):
                    at = here + along[way, step]
                    beside += own[label, at - side] + own[label, at + side]
                    whole &= valid[at] & valid[at - side] & valid[at + side]
                if not whole or beside < 2 * _FOOTHOLD * length:
                    continue
                ridge = np.float32(0)
                for band in range(len(features)):
                    left = right = np.float32(0)
                    for step in range(length):
                        at = here + along[way, step]
                        left += features[band, at] - features[band, at - side]
                        right += features[band, at] - features[band, at + side]
                    ridge += left * right
                if ridge > contrast * length * length:
                    labels[row, column] = kind
                    for plane in range(len(shares)):
                        shares[plane, row, column] = own[plane, here]
                    break
