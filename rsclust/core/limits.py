"""Stated limits, and the byte budgets that keep memory independent of a scene's size."""

MIB = 1 << 20

MAX_BANDS = 2_000
MAX_CLASSES = 2_000
MAX_TREES = 1_000
MAX_FORMULA_LENGTH = 500
MAX_FORMULA_DEPTH = 50
MAX_WINDOW = 101
MAX_SAMPLE_SIZE = 20_000_000
MAX_SCENE_INPUTS = 20_000
MAX_BATCH_INPUTS = 1_000_000
MAX_SCENE_SIDE = 2_000_000
MAX_TILE_BYTES = 512 * MIB
MAX_MODEL_BYTES = 256 * MIB
MAX_TABLE_BYTES = 256 * MIB
MAX_UNZIPPED_BYTES = 2048 * MIB
MAX_METADATA_BYTES = 16 * MIB
MAX_REQUESTS = 48
MAX_PRINTED_ROWS = 200_000

# Larger magnitudes are fill values such as -3.4e38, and their squares would overflow float32.
MAX_PIXEL_MAGNITUDE = 1e15

SAMPLE_BYTES = 36 * MIB
SURVEY_BYTES = 8 * MIB
BLOCK_BYTES = 4 * MIB
# A halo makes blocks tall. Past this, they no longer span the width of a striped file.
HALO_BLOCK_BYTES = 16 * MIB
# Past this, the rims that a row of blocks leaves for the next wait on disk.
RIM_BYTES = 32 * MIB
SERIES_BLOCK_BYTES = 80 * MIB
# A larger chunk of a Dask array is computed in parts.
CHUNK_BYTES = 64 * MIB
# What a cluster's worker returns at a time of one scene.
PART_BYTES = 16 * MIB
AHEAD_BYTES = 36 * MIB
SLAB_BYTES = 3 * MIB
HALO_SLAB_BYTES = 48 * MIB
DECODED_MEMORY_BYTES = 12 * MIB
DECODED_DISK_BYTES = 1024 * MIB
SLOW_DECODED_DISK_BYTES = 4096 * MIB
GDAL_CACHE_BYTES = 8 * MIB
ZONE_SIZES_MEMORY_BYTES = 4 * MIB
WRITER_BYTES = 12 * MIB

# For each process of ours. BLAS would start a thread a core beneath the run's own pool, and
# collecting among the objects that imports create takes a tenth of a short run.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
COLLECTION_THRESHOLD = 200_000
