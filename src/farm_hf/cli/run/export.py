"""From a saved eraser or classifier to an ONNX file."""

from pathlib import Path

from ...erasure.saved import encoder_of, is_eraser, load_eraser
from ...errors import InputError
from ...hub.onnx import export_classifier, export_encoder, export_head, require_onnx
from ...running.classifier import Classifier, is_classifier
from ...saving import check_file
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
    if is_classifier(model):
        return export_classifier(
            Classifier.load(model, "cpu", trust_remote_code), output, overwrite
        )
    if not is_eraser(model):
        raise InputError(
            f"{model} holds no eraser or classifier. Give a folder made by `farm-hf erase`, "
            "`constrain` or `train`, or by save_pretrained."
        )
    eraser = load_eraser(model, "cpu")
    if not with_encoder:
        return export_head(eraser.head_, output, overwrite)
    from ...erasure import with_encoder as encoder

    below = encoder_of(
        eraser, model, EncoderOptions(trust_remote_code=trust_remote_code, half_precision=False)
    )
    whole = encoder.with_encoder(eraser.head_, below.model)
    export_encoder(whole, output, overwrite)
