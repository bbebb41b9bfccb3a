"""Opens what `constrain` puts a rule on: vectors, an encoder, or a finished classifier."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from transformers import AutoTokenizer

from ..cli.files.reading import DataFiles
from ..cli.files.splitting import fitted_rows
from ..cli.requests import RuleOptions
from ..data.tasks import Task
from ..data.tasks.model_classes import in_model_order, require_one_class_each
from ..devices import choose_device
from ..erasure.saved import is_eraser
from ..errors import InputError
from ..models import FaRMForSequenceClassification
from ..running.classifier import Classifier, is_classifier
from ..running.loading import loading, saved_json

_MOST_OFFSET = 5_000


@dataclass(frozen=True)
class Opened:
    """`task` has the labels under the model's own classes. Vectors need no `runner`.

    An encoder's runner has a new last layer, and `is_finished` says that it is not one.
    """

    task: Task
    was_trained_on: np.ndarray
    runner: Classifier | None = None
    tokenizer: Any = None
    is_finished: bool = False


def open_base(files: DataFiles, how: RuleOptions) -> Opened:
    task, no_rows = files.data.task, np.zeros(len(files.data), dtype=bool)
    assert task is not None
    require_one_class_each(task, str(files.options.label))
    if (files.texts is None) != (how.model is None):
        raise InputError(
            "--text and --model go together: the model is the encoder or classifier that reads "
            "the text, such as sentence-transformers/all-MiniLM-L6-v2. Vectors need neither."
        )
    if how.model is None:
        _require_float32_to_do(files)
        return Opened(task, no_rows)
    if is_eraser(how.model):
        raise InputError(
            f"{how.model} is an eraser, and a rule works best with the attribute left in. Pass "
            "the encoder itself, or the vectors that `farm-hf apply` writes."
        )
    tokenizer = _tokenizer(how.model, how.trust_remote_code)
    if not is_classifier(how.model):
        model = _on_encoder(how.model, task, tokenizer).to(choose_device(how.device))
        return Opened(task, no_rows, Classifier(model, tokenizer), tokenizer)
    model = Classifier.load(how.model, how.device, how.trust_remote_code).model.float()
    if model.main_input_name != "input_ids":
        raise InputError(f"{how.model} does not read text. Use trainer.constrain in Python.")
    if getattr(model.config, "pad_token_id", 0) is None:
        model.config.pad_token_id = tokenizer.pad_token_id
    task = in_model_order(task, model.config)
    seen = np.isin(np.arange(len(files.data)), fitted_rows(files, model.config))
    return Opened(task, seen, Classifier(model, tokenizer), tokenizer, is_finished=True)


def _require_float32_to_do(files: DataFiles) -> None:
    """The saved model takes float32, which holds seven digits."""
    x = np.asarray(files.vectors)
    level, spread = np.abs(x.mean(0, dtype=float)), x.std(0, dtype=float)
    for column in np.flatnonzero((spread > 0) & (level > _MOST_OFFSET * spread)):
        name = repr(files.vector_names[column]) if files.vector_names else f"number {column}"
        raise InputError(
            f"The column {name} is about {level[column]:,.0f} and varies by only "
            f"{spread[column]:.3g}, as dates do, so the saved model would round it away. Subtract "
            "a fixed value from it, here and when you use the model."
        )


def _tokenizer(name: str, trust_remote_code: bool) -> Any:
    with loading(name):
        tokenizer = AutoTokenizer.from_pretrained(
            name, padding_side="right", trust_remote_code=trust_remote_code
        )
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def _on_encoder(name: str, task: Task, tokenizer: Any) -> FaRMForSequenceClassification:
    own_code = (saved_json(name, "config.json") or {}).get("auto_map", {})
    if "AutoModel" in own_code:
        raise InputError(
            f"{name} comes with its own code, which the saved model could not load again. Encode "
            "the texts yourself, and pass the vectors."
        )
    with loading(name):
        return FaRMForSequenceClassification.from_encoder(
            name,
            pooling=_pooling(name),
            narrow_width=None,
            id2label=dict(enumerate(task.classes)),
            label2id={label: j for j, label in enumerate(task.classes)},
            pad_token_id=tokenizer.pad_token_id,
        )


def _pooling(name: str) -> str:
    """The first token if a sentence-transformers model uses that, and otherwise the mean."""
    for module in saved_json(name, "modules.json") or []:
        if module["type"].endswith("Pooling"):
            config = saved_json(name, f"{module['path']}/config.json") or {}
            if config.get("pooling_mode_cls_token") or config.get("pooling_mode") == "cls":
                return "cls"
    return "mean"
