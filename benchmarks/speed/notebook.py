"""What a notebook runs to map a chunked scene: MODEL SCENE CHUNK [OUTPUT]."""

import sys
import threading

import rioxarray

import rsclust

if __name__ == "__main__":
    model, scene, side, *output = sys.argv[1:]
    chunks = {"band": -1, "y": int(side), "x": int(side)}
    result = rsclust.predict(model, rioxarray.open_rasterio(scene, chunks=chunks, lock=False))
    if output:
        result.rio.to_raster(output[0], tiled=True, compress="deflate", lock=threading.Lock())
    else:
        result.compute()
