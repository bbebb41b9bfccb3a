"""Runs `export`: from a saved eraser or classifier to an ONNX file."""

from pathlib import Path

from ...errors import InputError
from ...hub.onnx import export_classifier, export_encoder, export_head, require_onnx
from ...running.classifier import Classifier
from ...running.folders import CLASSIFIERS, require_kind
from ...saving import check_file
from ..files.erasers import encoder_of, load_eraser
from ..requests import EncoderOptions


def export(
    model: str,
    output: Path,
    with_encoder: bool = False,
    overwrite: bool = False,
    trust_remote_code: bool = False,
) -> None:
    if output.suffix.lower() != ".onnx":
        raise InputError(f"--output is {output}. Give a file's name that ends in .onnx.")
    check_file(output, overwrite)
    require_onnx()
    if require_kind(model, "eraser", *CLASSIFIERS) in CLASSIFIERS:
        classifier = Classifier.load(model, "cpu", trust_remote_code)
        return export_classifier(classifier, output, overwrite)
    eraser = load_eraser(model, "cpu")
    if not with_encoder:
        return export_head(eraser.head_, output, overwrite)
    options = EncoderOptions(trust_remote_code=trust_remote_code, half_precision=False)
    export_encoder(eraser.with_encoder(encoder_of(eraser, model, options).model), output, overwrite)
