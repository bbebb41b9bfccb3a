"""Writes a classifier or an eraser as an ONNX graph, and checks it in onnxruntime."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import InputError
from ..models import FaRMDebiasingHead
from ..running.classifier import Classifier
from ..saving import staged_file
from .checks import CHECK_SENTENCE, first_values

_TOLERANCE = 1e-4
# An ONNX file holds 2 GB at most, so larger weights go into a second file beside it.
_MOST_BYTES = 1.5 * 2**30
Inputs = dict[str, Tensor]


def require_onnx() -> None:
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if not find_spec(name)]:
        raise InputError(f"The export needs more packages. Run: pip install {' '.join(missing)}")


def export_head(head: FaRMDebiasingHead, path: Path, overwrite: bool = False) -> None:
    """A graph from `vectors` to `erased`, both (batch, width) float32.

    A codebook's graph also gives `code`, (batch,) int64.
    """
    layers = copy.deepcopy(head.layers).cpu().float()
    graph, outputs = (
        (_WithCodes(layers), ["erased", "code"]) if head.has_codes else (layers, ["erased"])
    )
    width = head.config.hidden_size
    rows = {"vectors": torch.arange(3 * width).cos().reshape(3, width)}
    trials = [{"vectors": rows["vectors"][:1]}, {"vectors": rows["vectors"].repeat(2, 1) / 10}]
    expected = [layers(trial["vectors"]).detach().numpy() for trial in trials]
    about = {"check": {"vector": "cos(0), cos(1), ...", "erased": first_values(expected[0][0])}}
    program = _traced(graph, rows, ["batch"], *outputs)
    _write(program, about, list(zip(trials, expected, strict=True)), path, overwrite)


def export_encoder(model: Any, path: Path, overwrite: bool = False) -> None:
    """A graph from the tokenizer's outputs, (batch, tokens) int64, to `sentence_embedding`.

    `model` is a `SentenceTransformer` on the CPU that ends in the eraser.
    """
    _require_one_graph(model)

    def trial(*texts: str) -> tuple[Inputs, np.ndarray]:
        found = model.preprocess(list(texts), prompt=model.prompts["document"])
        tokens = {name: value for name, value in found.items() if isinstance(value, Tensor)}
        return tokens, model.encode_document(list(texts), show_progress_bar=False)

    trials = [trial(CHECK_SENTENCE), trial("a", CHECK_SENTENCE * 8, "She is", CHECK_SENTENCE)]
    example = trial("She is a doctor", "a")[0]
    about = {
        "query_prompt": model.prompts["query"],
        "document_prompt": model.prompts["document"],
        "max_tokens": model.max_seq_length,
        "check": {"sentence": CHECK_SENTENCE, "erased": first_values(trials[0][1][0])},
    }
    graph = _FromTokens(model, list(example))
    program = _traced(graph, example, ["batch", "tokens"], "sentence_embedding")
    _write(program, about, trials, path, overwrite)


def export_classifier(classifier: Classifier, path: Path, overwrite: bool = False) -> None:
    """A graph from the tokenizer's outputs, or from `vectors`, to `logits`. It runs on the CPU."""
    model = classifier.model.float()
    example: list[Any]
    batches: list[list[Any]]
    if classifier.takes_vectors:
        width, axes = len(model.rule.label_weight), ["batch"]
        rows = list(np.cos(np.arange(6 * width)).reshape(6, width))
        example, *batches = rows[:3], rows[:1], rows
    elif model.main_input_name == "input_ids":
        if not classifier.can_pad:
            raise InputError(
                "The classifier answers otherwise in a padded batch, or has no padding token, so "
                "a graph could not take several texts. Serve the folder."
            )
        example, axes = ["She is a doctor", "a"], ["batch", "tokens"]
        batches = [[CHECK_SENTENCE], ["a", CHECK_SENTENCE * 8, "She is", CHECK_SENTENCE]]
    else:
        raise InputError(
            "Only classifiers of text or of vectors can be exported. Serve the folder."
        )
    trials = [(classifier.tensors(batch), np.array(classifier(batch).logits)) for batch in batches]
    about = {"id2label": model.config.id2label, "max_tokens": classifier.limit}
    inputs = classifier.tensors(example)
    program = _traced(_ByName(model, list(inputs)), inputs, axes, "logits")
    _write(program, about, trials, path, overwrite)


class _WithCodes(nn.Module):
    def __init__(self, layers: Any) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        return self.layers(vectors), self.layers[0](vectors).argmax(-1)


class _ByName(nn.Module):
    """Takes the inputs by position, as a graph does, and gives the model them by name."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True))).logits


class _FromTokens(_ByName):
    def forward(self, *tokens: Tensor) -> Tensor:
        return self.model(dict(zip(self.names, tokens, strict=True)))["sentence_embedding"]


def _require_one_graph(model: Any) -> None:
    kinds = [type(module).__name__ for module in model]
    skips_prompt = not all(getattr(module, "include_prompt", True) for module in model)
    if "Router" in kinds:
        reason = "takes queries and documents through different modules"
    elif not hasattr(model[0], "auto_model"):
        reason = f"starts with a {kinds[0]}, not a transformer"
    elif skips_prompt and (model.prompts["query"] or model.prompts["document"]):
        reason = "leaves the prompt out of its pooling, which token ids alone cannot tell it"
    else:
        return
    raise InputError(f"The encoder {reason}. Export the eraser alone, without --with-encoder.")


def _traced(module: nn.Module, example: Inputs, axes: list[str], *outputs: str) -> Any:
    shapes = tuple(dict(enumerate(axes)) for _ in example)
    try:
        with _quiet():
            return torch.onnx.export(
                module.eval(),
                tuple(example.values()),
                input_names=list(example),
                output_names=list(outputs),
                dynamic_shapes=(shapes,) if isinstance(module, _ByName) else shapes,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(
            f"PyTorch cannot write this model as ONNX: {reason} Serve the folder, or export an "
            "eraser without --with-encoder."
        ) from None


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the exporter's reports on its internals. The check in onnxruntime is what counts."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _write(
    program: Any,
    about: dict[str, Any],
    trials: list[tuple[Inputs, np.ndarray]],
    path: Path,
    overwrite: bool,
) -> None:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with this machine's paths
    program.model.metadata_props.update(
        {
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in about.items()
        }
    )
    size = sum(value.const_value.nbytes for value in program.model.graph.initializers.values())
    with staged_file(path, overwrite) as staged:
        program.save(staged, external_data=size > _MOST_BYTES)
        _check(staged, trials)
        if size > _MOST_BYTES:
            with staged_file(f"{path}.data", overwrite) as weights:
                Path(f"{staged}.data").replace(weights)


def _check(path: Path, trials: list[tuple[Inputs, np.ndarray]]) -> None:
    """Run the graph on trials of other shapes than the example, to find a size traced into it."""
    from onnxruntime import InferenceSession

    for inputs, expected in trials:
        try:
            session = InferenceSession(path, providers=["CPUExecutionProvider"])
            found = session.run(None, {name: value.numpy() for name, value in inputs.items()})[0]
            np.testing.assert_allclose(found, expected, _TOLERANCE, _TOLERANCE)
        except Exception as error:  # onnxruntime's errors share no class
            raise InputError(
                "The graph does not give the model's outputs in onnxruntime, and was not saved: "
                f"{' '.join(str(error).split())[:200]}. Serve the folder itself."
            ) from None
