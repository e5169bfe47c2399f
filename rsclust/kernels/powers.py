"""Radar powers on their way to decibels."""

import numpy as np

from rsclust.kernels.jit import kernel


@kernel
def add_logarithms(pixels: np.ndarray, units: np.ndarray, sums: np.ndarray) -> None:
    """Add the natural logarithm of each stored band (bands, rows, columns) to `sums`.

    `units` has each band's scale, offset and positive pedestal. Less than 0, or NaN, counts as 0.
    """
    zero, powers = np.float32(0), np.empty(pixels.shape[2], np.float32)
    bits = powers.view(np.int32)
    for row in range(len(sums)):
        total = sums[row]
        for band in range(len(pixels)):
            stored, (scale, offset, pedestal) = pixels[band, row], units[band]
            for column in range(len(total)):
                power = np.float32(stored[column]) * scale + offset
                powers[column] = (power if power > zero else zero) + pedestal
            for column in range(len(total)):
                total[column] += _logarithm(bits[column])


@kernel
def _logarithm(bits: np.int32) -> np.float32:
    """Of a positive float32, to about 1e-5. Unlike the library's, this runs in vector registers."""
    exponent = np.float32(np.int32(bits >> 23)) - np.float32(126.5)
    mantissa = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23) + np.float32(1)
    # ln(m / r) = 2 artanh((m - r) / (m + r)), for the root r of 2.
    s = (mantissa - np.float32(2**0.5)) / (mantissa + np.float32(2**0.5))
    series = s * (np.float32(2) + s * s * (np.float32(2 / 3) + s * s * np.float32(2 / 5)))
    return exponent * np.float32(np.log(2)) + series
