"""An encoder and its eraser as one model that sentence-transformers loads without farm-hf.

Only a codebook needs a module of ours, which comes with the folder. Importing this module imports
sentence-transformers, which takes seconds.
"""

import copy
import json
import os
import shutil
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from torch import nn

from ..errors import InputError, warn
from ..hub.cards import lasting_name
from ..hub.checks import CHECK_SENTENCE, first_values
from ..models.modeling_farm import (
    SENTENCE_ONE_HOT,
    FaRMDebiasingHead,
    Normalize,
    OneHot,
    SentenceOneHot,
)
from ..report.report import AuditReport
from .card import WITH_ENCODER, eraser_card, require_shareable, update_card

# The one route of the `Router` that a saved encoder is wrapped in.
_ROUTE = "erased"


class ErasingEncoder(SentenceTransformer):
    """An encoder whose last modules are `head`, and which saves the head and its card as well.

    The encoder goes into a subfolder and the head into the root, so that `AutoModel` cannot
    quietly return an encoder that erases nothing.
    """

    def __init__(self, head: FaRMDebiasingHead, **options: Any) -> None:
        super().__init__(**options)
        self.model_type = "SentenceTransformer"  # older versions take the name of the class
        object.__setattr__(self, "head", head)  # otherwise it would become one more module

    def save(self, path: Any, *args: Any, **kwargs: Any) -> None:
        require_shareable(self.head)
        if not self._ends_in_head():
            warn("The eraser's modules have changed, so its audit and card are not saved.")
            return super().save(path, *args, **kwargs)
        first, folder = self[0], Path(path)
        was_in_root, first.save_in_root = first.save_in_root, False
        try:
            super().save(os.fspath(path), create_model_card=False)
        finally:
            first.save_in_root = was_in_root
        # Loaders look for an encoder's own code in the root.
        code = list(folder.glob("[0-9]*_*/*.py"))
        for file in code:
            shutil.copy(file, folder)
        self.head.config.check["erased"] = first_values(_check_vector(self))
        listed = json.loads((folder / "modules.json").read_bytes())
        if was_in_root and not isinstance(first, modules.Router):
            listed[0] = _behind_router(listed[0], folder)
        (folder / "modules.json").write_text(
            json.dumps(list(map(_in_saved_code, listed)), indent=2)
        )
        needs_trust = bool(code) or self.head.has_codes
        self.head.model_card = eraser_card(self.head, WITH_ENCODER, remote_code=needs_trust)
        self.head.save_pretrained(folder)

    def _ends_in_head(self) -> bool:
        found = _head_modules(self.head)
        last = list(self)[-len(found) :]
        return list(map(type, last)) == list(map(type, found)) and all(
            torch.equal(mine, theirs.to(mine))
            for a, b in zip(last, found, strict=True)
            for mine, theirs in zip(a.parameters(), b.parameters(), strict=True)
        )


def _behind_router(encoder: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Write a `Router` whose one route is the saved `encoder`, and return its entry in the list.

    When sentence-transformers saves the model again, it moves the first module to the root. There
    `AutoModel` and `pipeline` would load an encoder and skip the eraser, but cannot load a router.
    """
    router = {
        "types": {encoder["path"]: encoder["type"]},
        "structure": {_ROUTE: [encoder["path"]]},
        "parameters": {"default_route": _ROUTE, "route_mappings": {"(None, None)": _ROUTE}},
    }
    (folder / modules.Router.config_file_name).write_text(json.dumps(router, indent=2))
    return encoder | {"path": "", "type": f"{modules.Router.__module__}.Router"}


def without_router(module: Any) -> nn.Module:
    """The encoder behind a router of ours, or any other module as it is."""
    is_ours = isinstance(module, modules.Router) and list(module.sub_modules) == [_ROUTE]
    return module.sub_modules[_ROUTE][0] if is_ours else module


def _in_saved_code(module: dict[str, Any]) -> dict[str, Any]:
    """List our module as a class of the folder's copy of the code, and not of this package."""
    is_ours = module["type"].endswith(f".{SENTENCE_ONE_HOT}")
    return module | {"type": SENTENCE_ONE_HOT} if is_ours else module


def with_encoder(
    head: FaRMDebiasingHead, encoder: Any, report: AuditReport | None = None
) -> SentenceTransformer:
    """Follow `encoder`'s modules, which are shared and not changed, with a copy of the head."""
    if not isinstance(encoder, SentenceTransformer):
        raise InputError(
            f"with_encoder needs a SentenceTransformer, and got a {type(encoder).__name__}. "
            "Pass SentenceTransformer(NAME)."
        )
    head = copy.deepcopy(head)
    head.model_card = None
    update_card(head, report)
    config = head.config
    prompts = encoder.prompts | getattr(config, "prompts", {})
    original = _check_vector(encoder, prompts["document"])
    if len(original) != config.hidden_size:
        raise InputError(
            f"The encoder gives vectors of width {len(original)}, and the eraser was fitted on "
            f"width {config.hidden_size}. Pass the encoder that made its fitting rows."
        )
    between = [_truncation(encoder)] if encoder.truncate_dim else []
    if config.normalized and abs((length := np.linalg.norm(original)) - 1) > 0.01:
        warn("The eraser was fitted on vectors of length 1, so the encoder's are normalised first.")
        between, original = [*between, modules.Normalize()], original / length
    if not check_encoder(head, original) or not config.encoder:
        config.encoder = getattr(encoder.transformers_model, "name_or_path", None) or None
    config.encoder = config.encoder and lasting_name(config.encoder)
    config.prompts = {use: prompts[use] for use in ("query", "document")}
    config.check = {"original": first_values(original)}

    layers = OrderedDict((name, without_router(m)) for name, m in encoder.named_children())
    for module in (*between, *_head_modules(head)):
        layers[str(len(layers))] = module
    model = ErasingEncoder(
        head,
        modules=layers,
        device=str(encoder.device),
        prompts=prompts,
        default_prompt_name=encoder.default_prompt_name,
        similarity_fn_name=encoder.similarity_fn_name,
    )
    model.module_kwargs = encoder.module_kwargs
    return model


def check_encoder(head: FaRMDebiasingHead, vector: np.ndarray) -> bool:
    """Whether an encoder's `vector` of the check sentence is the recorded one. Warns if not."""
    recorded = np.array(getattr(head.config, "check", {}).get("original", []))
    # Half precision moves these values by about 1%.
    same = np.linalg.norm(vector[: len(recorded)] - recorded) <= 0.1 * np.linalg.norm(recorded)
    if not same:
        warn(
            "This encoder does not give the vectors that the eraser was fitted on, so the audit "
            "does not hold. Check its name, version, pooling and prompts."
        )
    return bool(same)


def _check_vector(model: SentenceTransformer, prompt: str | None = None) -> np.ndarray:
    return model.encode_document(CHECK_SENTENCE, prompt=prompt, show_progress_bar=False)


def _truncation(encoder: SentenceTransformer) -> nn.Module:
    """Make `truncate_dim` a module, since it would otherwise act after the eraser."""
    with encoder.truncate_embeddings(None):
        whole = len(_check_vector(encoder))
    kept = torch.eye(min(whole, encoder.truncate_dim), whole)
    return modules.Dense(whole, len(kept), bias=False, activation_function=None, init_weight=kept)


def _head_modules(head: FaRMDebiasingHead) -> list[nn.Module]:
    """One module for each entry of `config.layers`."""
    found: list[Any] = []
    for layer in head.layers:
        if type(layer) is nn.Linear:
            weight, bias = (p.detach().clone() for p in (layer.weight, layer.bias))
            found.append(modules.Dense(layer.in_features, len(weight), True, None, weight, bias))
        elif type(layer) is nn.ReLU and found and isinstance(found[-1], modules.Dense):
            found[-1].activation_function = nn.ReLU()
        elif type(layer) is nn.LayerNorm and not layer.elementwise_affine:
            found.append(modules.LayerNorm(layer.normalized_shape[0]))
        elif type(layer) is Normalize:
            found.append(modules.Normalize())
        elif type(layer) is OneHot:
            found.append(SentenceOneHot())
        else:
            raise InputError(
                f"The eraser has a layer {layer}, for which sentence-transformers has no module. "
                "Save the eraser alone, and apply it to the encoder's vectors."
            )
    return found
