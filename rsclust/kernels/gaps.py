"""Filling gaps in time, and medians of clear dates.

`pixels` is (planes, pixels), and `planes[time, band]` says which plane holds what. `status` is
(times, pixels), and 0 where a pixel is clear. With `whole`, results are rounded.
"""

import numpy as np

from rsclust.kernels.jit import kernel

_CHUNK = 1024
_SORTED = 256


@kernel
def fill_gaps(
    pixels: np.ndarray, planes: np.ndarray, status: np.ndarray, days: np.ndarray, whole: bool
) -> None:
    """In place: linear between the clear times on either side, and level past the first and last."""
    times, count = status.shape
    after = np.empty((times + 1, _CHUNK), np.int16)
    before = np.empty(_CHUNK, np.int16)
    for start in range(0, count, _CHUNK):
        size = min(_CHUNK, count - start)
        after[times] = -1
        before[:] = -1
        for time in range(times - 1, -1, -1):
            own, later, now = status[time, start:], after[time + 1], after[time]
            for n in range(size):
                now[n] = later[n] if own[n] else np.int16(time)
        for time in range(times):
            now = after[time]
            for n in range(size):
                before[n] = np.int16(time) if now[n] == time else before[n]
            end = 0
            while end < size:
                # Clouds are large, so long runs of pixels share both neighbours in time.
                first, left, right = end, before[end], now[end]
                end += 1
                while (
                    end < size and before[np.uint64(end)] == left and now[np.uint64(end)] == right
                ):
                    end += 1
                if left == right:  # Clear now, or never.
                    continue
                left, right = (right if left < 0 else left), (left if right < 0 else right)
                span = days[right] - days[left]
                weight = np.float32((days[time] - days[left]) / span if span else 0.5)
                for band in range(planes.shape[1]):
                    gap, early = np.uint64(planes[time, band]), np.uint64(planes[left, band])
                    late = np.uint64(planes[right, band])
                    for at in range(np.uint64(start + first), np.uint64(start + end)):
                        value = np.float32(pixels[early, at])
                        value += weight * (np.float32(pixels[late, at]) - value)
                        pixels[gap, at] = np.rint(value) if whole else value


@kernel
def clear_medians(
    dates: np.ndarray, status: np.ndarray, pixels: np.ndarray, planes: np.ndarray, whole: bool
) -> None:
    """Each band's median over the clear ones of `dates` (times, bands, pixels), into its plane."""
    times, bands, count = dates.shape
    ranked = np.empty((times, _SORTED), np.float32)
    clear = np.empty(_SORTED, np.int32)
    for start in range(0, count, _SORTED):
        size = min(_SORTED, count - start)
        clear[:] = 0
        for time in range(times):
            own = status[time, start:]
            for n in range(size):
                clear[n] += own[n] == 0
        for band in range(bands):
            # An insertion sort without branches, of many pixels at once. Gaps sink to the end.
            for time in range(times):
                own, values, last = status[time, start:], dates[time, band, start:], ranked[time]
                for n in range(size):
                    last[n] = np.float32(np.inf) if own[n] else np.float32(values[n])
                for rank in range(time):
                    row = ranked[rank]
                    for n in range(size):
                        row[n], last[n] = min(row[n], last[n]), max(row[n], last[n])
            medians = pixels[planes[band], start:]
            for n in range(size):
                if clear[n]:
                    low, high = ranked[(clear[n] - 1) // 2, n], ranked[clear[n] // 2, n]
                    value = (low + high) * np.float32(0.5)
                    medians[n] = np.rint(value) if whole else value
