"""A fitted map as a `FaRMDebiasingHead`: made, run over many rows, and loaded back."""

import tempfile
from collections.abc import Iterator
from os import PathLike
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import nn
from transformers import PreTrainedConfig

from ..data.vectors import Vectors
from ..devices import has_float64
from ..errors import InputError
from ..models import FaRMDebiasingHead, FaRMHeadConfig
from .fitting import Fitted, linear_layers

# Few enough values that a block stays in the cache from one layer to the next.
_BLOCK_VALUES = 2**18
_MOST_BYTES_IN_MEMORY = 2**29


def new_head(fitted: Fitted, width: int, method: str, unit: bool) -> FaRMDebiasingHead:
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        head = FaRMDebiasingHead(FaRMHeadConfig(width, fitted.layers, method, normalized=unit))
        for layer, (weight, bias) in zip(linear_layers(head), fitted.weights, strict=True):
            layer.weight.copy_(weight)
            layer.bias.copy_(bias)
    return head.eval()


def allocate(vectors: Vectors, on_disk: bool) -> np.ndarray:
    size = len(vectors) * vectors.shape[1] * np.dtype(vectors.dtype).itemsize
    if not on_disk or size <= _MOST_BYTES_IN_MEMORY:
        return np.empty(vectors.shape, vectors.dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, vectors.dtype, "w+", shape=vectors.shape)


def run_head(
    head: FaRMDebiasingHead, vectors: Vectors, device: torch.device, out: np.ndarray | None = None
) -> np.ndarray:
    """Apply the head in the vectors' own precision, a block at a time."""
    out = allocate(vectors, on_disk=False) if out is None else out
    for rows, x in _blocks(head.layers, vectors, device):
        out[rows] = x.cpu().numpy()
    return out


def run_to_codes(head: FaRMDebiasingHead, vectors: Vectors, device: torch.device) -> np.ndarray:
    """Find each row's code, which a codebook's first layer scores highest."""
    blocks = _blocks(head.layers[:1], vectors, device)
    return np.concatenate([scores.argmax(1).cpu().numpy() for _, scores in blocks])


@torch.no_grad()
def _blocks(
    layers: Any, vectors: Vectors, device: torch.device
) -> Iterator[tuple[slice, torch.Tensor]]:
    exact = vectors.dtype == np.float64 and has_float64(device)
    dtype = torch.float64 if exact else torch.float32
    weights = {
        n: (n.weight.to(device, dtype), n.bias.to(device, dtype)) for n in linear_layers(layers)
    }
    step = max(256, _BLOCK_VALUES // vectors.shape[1]) * (1 if device.type == "cpu" else 32)
    for start in range(0, len(vectors), step):
        rows = slice(start, start + step)
        x = torch.from_numpy(vectors.view(rows)).to(device, dtype)
        if not x.sum().isfinite():
            vectors.take(rows, vectors.dtype)  # names the row, unless only the sum overflowed
        with torch.autocast(device.type, enabled=False):
            for layer in layers:
                if isinstance(layer, nn.Linear):
                    x = (x @ weights[layer][0].T).add_(weights[layer][1])
                else:
                    x = x.relu_() if isinstance(layer, nn.ReLU) else layer(x)
        yield rows, x


def load_head(path: str | PathLike[str], options: dict[str, Any]) -> FaRMDebiasingHead:
    """Load a saved head whole, or raise an error that names the file at fault."""

    def damaged(file: str, what: str) -> InputError:
        return InputError(f"{file} in {path} {what}. Copy or download the folder again.")

    saved = PreTrainedConfig.get_config_dict(path, **options)[0]
    if (found := saved.get("model_type")) != FaRMHeadConfig.model_type:
        raise InputError(
            f"{path} holds {f'a model of type {found!r}' if found else 'no config.json'}, not "
            "an eraser. Give a folder made by `farm-hf erase` or FaRMEraser.save_pretrained."
        )
    FaRMHeadConfig(farm_format_version=saved.get("farm_format_version", 1))
    try:
        head, loading = FaRMDebiasingHead.from_pretrained(
            path,
            output_loading_info=True,
            **{"ignore_mismatched_sizes": True, "use_safetensors": True} | options,
        )
    except SafetensorError:
        what = "is cut short, or is a Git LFS pointer that `git lfs pull` would fill"
        raise damaged("model.safetensors", what) from None
    except (KeyError, TypeError) as error:
        raise damaged("config.json", f"describes its layers wrongly ({error})") from None
    # A last layer without weights leaves no trace among them when it is lost.
    layers = saved.get("layers") or []
    unit = saved.get("head_type") == "weave" and saved.get("normalized") and len(layers) > 1
    last = {"paper": "layer_norm"}.get(saved.get("head_type"), "normalize" if unit else None)
    cut = last and saved.get("fit") and layers and layers[-1]["type"] != last
    if cut or any(loading[f"{kind}_keys"] for kind in ("missing", "unexpected", "mismatched")):
        raise damaged("config.json", "lists other layers than those of model.safetensors")
    if not all(weight.isfinite().all() for weight in head.state_dict().values()):
        raise damaged("model.safetensors", "holds a NaN or an infinity")
    return head
