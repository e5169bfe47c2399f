"""The pretrained head on torch and transformers, from an RGB image and labels to a written map.

It has no forest and tries no other stride, so the whole recipe on torch would take longer.
With `--reference`, it prints the tokens of the tests' picture instead.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import rasterio
import torch
from sklearn.linear_model import Ridge
from torch.nn.functional import interpolate, pad
from transformers import AutoModel

from benchmarks.peers.files import write_map

SIDE, STEP, PATCH, BATCH = 16, 12, 14, 8
IMAGENET = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def token_grid(network, picture: torch.Tensor, stride: int) -> torch.Tensor:
    """(384, patch rows, patch columns), blended over overlapping tiles."""
    tiles = [
        max(1, -(-(side - (SIDE - STEP) * stride) // (STEP * stride))) for side in picture.shape[1:]
    ]
    height, width = (STEP * count + SIDE - STEP for count in tiles)
    margins = 0, width * stride - picture.shape[2], 0, height * stride - picture.shape[1]
    picture = pad(picture, margins, "replicate")
    ramp = torch.minimum(torch.arange(1, SIDE + 1), torch.arange(SIDE, 0, -1)).clip(max=5).float()
    blend, sums, totals = (
        torch.outer(ramp, ramp),
        torch.zeros(384, height, width),
        torch.zeros(height, width),
    )
    corners, size = [(STEP * r, STEP * c) for r, c in np.ndindex(*tiles)], SIDE * stride
    for start in range(0, len(corners), BATCH):
        own = corners[start : start + BATCH]
        batch = torch.stack(
            [picture[:, r * stride :, c * stride :][:, :size, :size] for r, c in own]
        )
        batch = batch if stride == PATCH else interpolate(batch, SIDE * PATCH, mode="bicubic")
        for (r, c), tokens in zip(own, network(batch).last_hidden_state[:, 1:], strict=True):
            sums[:, r : r + SIDE, c : c + SIDE] += tokens.T.reshape(-1, SIDE, SIDE) * blend
            totals[r : r + SIDE, c : c + SIDE] += blend
    return sums / totals


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["torch"])
    parser.add_argument("image", nargs="?", type=Path)
    parser.add_argument("--training", type=Path, help="classes from 1 on its grid")
    parser.add_argument("--stride", type=int, default=14)
    parser.add_argument("--reference", action="store_true")
    parser.add_argument("-o", "--output", type=Path)
    args = parser.parse_args()
    network = AutoModel.from_pretrained("facebook/dinov2-small")
    if args.reference:
        waves = np.sin(np.indices((3, 112, 112)).T @ [2.0, 0.11, 0.07]).T * np.linspace(0, 2, 112)
        picture = interpolate(torch.tensor(waves[None]).float(), SIDE * PATCH, mode="bicubic")
        tokens = network(picture).last_hidden_state[0, 1:][[0, 77, 255]]
        print(json.dumps(tokens.double().numpy().round(3).tolist()))
        return
    with rasterio.open(args.image) as file, rasterio.open(args.training) as labels:
        pixels, codes = file.read(out_dtype="float32"), labels.read(1)
        grid = {key: file.profile[key] for key in ("width", "height", "crs", "transform")}
    low, high = np.percentile(pixels[:, ::8, ::8], [1, 99], axis=(1, 2), keepdims=True).astype("f4")
    picture = (
        torch.from_numpy(((pixels - low) / (high - low)).clip(0, 1)) - IMAGENET[0]
    ) / IMAGENET[1]
    tokens, (rows, columns) = token_grid(network, picture, args.stride), np.nonzero(codes)
    known = tokens[:, rows // args.stride, columns // args.stride].T.numpy()
    head = Ridge(2 * known.var(axis=0).sum()).fit(
        known, np.eye(codes.max())[codes[rows, columns] - 1]
    )
    scores = torch.einsum("kc,cyx->kyx", torch.tensor(head.coef_).float(), tokens)
    scores += torch.tensor(head.intercept_).float()[:, None, None]
    scores = interpolate(scores[None], scale_factor=args.stride, mode="bilinear")[0]
    found = scores[:, : len(codes), : codes.shape[1]].max(0).indices.numpy()
    write_map(args.output, (found + 1).astype("uint8"), grid)


if __name__ == "__main__":
    main()
