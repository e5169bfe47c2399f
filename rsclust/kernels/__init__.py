"""Serial numba loops over band-first arrays. They release the GIL, so threads share them."""
