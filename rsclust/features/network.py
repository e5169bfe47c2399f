"""DINOv2's small vision transformer on onnxruntime. No other file imports the runtime.

Its makers publish the weights as safetensors, so the graph is built here from those.
"""

import hashlib
import logging
import os
import threading
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from rsclust.core.errors import BrokenFileError, InstallError, ModelError, Note

NAME, FILE = "facebook/dinov2-small", "model.safetensors"
PATCH, WIDTH, SIDE = 14, 384, 16
"""The pixels a side of a patch, the length of its token, and the patches a side of a tile."""
_LAYERS, _HEADS, _MEGABYTES = 12, 6, 88
# Seven bits, since sums of eight overflow on processors without VNNI.
_LARGEST_WEIGHT = 63
_loading = threading.Lock()


class Network:
    """Tokens of one tile at a time: activations are rounded to 8 bits over all of an input, so in a
    batch a tile's result would depend on the others."""

    def __init__(self, path: str, quantised: bool = True) -> None:
        runtime, safetensors = _extra("onnxruntime"), _extra("safetensors.numpy")
        with open(path, "rb") as file:
            self.checksum = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        try:
            weights = safetensors.load_file(path)
            table = weights["embeddings.position_embeddings"][0].reshape(-1, WIDTH)
            self._first = weights["embeddings.cls_token"][0] + table[0]
            graph = _Graph(weights, quantised).serialised()
        except (KeyError, ValueError, _extra("safetensors").SafetensorError):
            raise BrokenFileError(
                f"{path} does not hold the weights of {NAME}; fetch it again."
            ) from None
        side = round((len(table) - 1) ** 0.5)
        resize = bicubic(side, SIDE)
        grid = np.einsum(
            "ia,abc,jb->ijc", resize, table[1:].reshape(side, side, -1), resize, optimize=True
        )
        self._positions = grid.reshape(-1, WIDTH)
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = (
            1,
            3,
        )  # The run has its own threads.
        self._session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def tokens(self, picture: np.ndarray, used: np.ndarray) -> np.ndarray:
        """(patches, WIDTH) of a normalised picture (3, 224, 224). Only the `used` of its
        (SIDE, SIDE) patches are seen, so missing ground needs no stand-in."""
        patches = picture.reshape(3, SIDE, PATCH, SIDE, PATCH).transpose(1, 3, 0, 2, 4)[used]
        given = {
            "patches": patches.reshape(1, len(patches), -1),
            "positions": self._positions[None, used.ravel()],
            "first": self._first[None],
        }
        return self._session.run(None, given)[0][0, 1:]


def bicubic(given: int, wanted: int) -> np.ndarray:
    """The matrix (wanted, given) of Keys's cubic convolution with a = -0.75, as in torch."""
    centres = (np.arange(wanted) + 0.5) * given / wanted - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    x = abs(taps - centres[:, None])
    shares = np.where(x <= 1, (1.25 * x - 2.25) * x * x + 1, ((3.75 - 0.75 * x) * x - 6) * x + 3)
    matrix = np.zeros((wanted, given), np.float32)
    np.add.at(matrix, (np.arange(wanted)[:, None], taps.clip(0, given - 1).astype(int)), shares)
    return matrix


class _Graph:
    def __init__(self, weights: dict[str, np.ndarray], quantised: bool) -> None:
        self._onnx, self._weights, self._quantised = _extra("onnx"), weights, quantised
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def serialised(self) -> bytes:
        helper, kernel = self._onnx.helper, "embeddings.patch_embeddings.projection"
        # Pixels are not rounded, or one bright roof would blur the shadows of its tile.
        embedded = self._node(
            "MatMul", "patches", self._weights[f"{kernel}.weight"].reshape(WIDTH, -1).T
        )
        embedded = self._node("Add", embedded, self._weights[f"{kernel}.bias"])
        tokens = self._node("Concat", "first", self._node("Add", embedded, "positions"), axis=1)
        for number in range(_LAYERS):
            tokens = self._block(tokens, f"encoder.layer.{number}")
        lengths = {"patches": 3 * PATCH**2, "positions": WIDTH, "first": WIDTH}
        inputs = [helper.make_tensor_value_info(n, 1, [1, None, k]) for n, k in lengths.items()]
        output = helper.make_tensor_value_info(self._normalised(tokens, "layernorm"), 1, None)
        graph = helper.make_graph(self._nodes, NAME, inputs, [output], self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString()

    def _block(self, tokens: str, layer: str) -> str:
        seen = self._normalised(tokens, f"{layer}.norm1")
        parts = (f"{layer}.attention.attention.{part}" for part in ("query", "key", "value"))
        asked = [self._linear(seen, part) for part in parts]
        mixed = self._node("MultiHeadAttention", *asked, domain="com.microsoft", num_heads=_HEADS)
        mixed = self._linear(mixed, f"{layer}.attention.output.dense", f"{layer}.layer_scale1")
        tokens = self._node("Add", tokens, mixed)
        hidden = self._linear(self._normalised(tokens, f"{layer}.norm2"), f"{layer}.mlp.fc1")
        hidden = self._node("Gelu", hidden, domain="com.microsoft")
        return self._node(
            "Add", tokens, self._linear(hidden, f"{layer}.mlp.fc2", f"{layer}.layer_scale2")
        )

    def _normalised(self, values: str, name: str) -> str:
        scale, shift = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return self._node("LayerNormalization", values, scale, shift, epsilon=1e-6)

    def _linear(self, values: str, name: str, scaled_by: str = "") -> str:
        gain = self._weights[f"{scaled_by}.lambda1"] if scaled_by else np.float32(1)
        matrix, bias = (
            self._weights.pop(f"{name}.weight").T * gain,
            self._weights[f"{name}.bias"] * gain,
        )
        if not self._quantised:
            return self._node("Add", self._node("MatMul", values, matrix), bias)
        steps = np.maximum(abs(matrix).max(axis=0), 1e-20) / np.float32(_LARGEST_WEIGHT)
        rounded, zeros = np.rint(matrix / steps).astype(np.int8), np.zeros(len(steps), np.int8)
        return self._node(
            "DynamicQuantizeMatMul", values, rounded, steps, zeros, bias, domain="com.microsoft"
        )

    def _node(self, kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{kind}{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(kind, names, [output], **attributes))
        return output

    def _constant(self, values: np.ndarray) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(
            self._onnx.numpy_helper.from_array(np.ascontiguousarray(values), name)
        )
        return name


def network_in(folder: str | None, checksum: str | None = None) -> Network:
    """From a folder of weights, or else from Hugging Face's cache, into which it is fetched once."""
    with _loading:
        path = os.path.join(folder, FILE) if folder else _fetched()
        if not os.path.isfile(path):
            raise InstallError(f"{folder} has no {FILE}; put that of {NAME} there.")
        network = _loaded(path, os.stat(path).st_mtime_ns)
    if checksum not in (None, network.checksum):
        raise ModelError(
            f"{path} is not the file of {NAME} that the model was fitted with; give that one's "
            "folder with --weights, or fit again."
        )
    return network


@lru_cache(1)
def _loaded(path: str, changed: int) -> Network:
    return Network(path)


def _fetched() -> str:
    for module in ("onnx", "onnxruntime", "safetensors"):  # Before 88 MB are fetched in vain.
        _extra(module)
    hub = _extra("huggingface_hub")
    if isinstance(path := hub.try_to_load_from_cache(NAME, FILE), str):
        return path
    said = f"Downloading {NAME} once ({_MEGABYTES} MB)."
    logging.getLogger(__name__).info(Note(said, "downloading"))
    try:
        return str(hub.hf_hub_download(NAME, FILE))
    except Exception:  # Its errors come from several HTTP libraries, which differ by version.
        raise InstallError(
            f"{NAME} could not be downloaded from Hugging Face; check the connection, or put its "
            f"{FILE} into a folder and give that with --weights."
        ) from None


def _extra(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InstallError(
            "Pretrained features need the extra rsclust[pretrained]; add it with: pip install onnx "
            "onnxruntime huggingface_hub safetensors."
        ) from None
