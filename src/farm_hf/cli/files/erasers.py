"""Opens a saved eraser, and the encoder below it."""

from ...erasure.eraser import FaRMEraser
from ...errors import InputError, warn
from ...hub.checks import CHECK_SENTENCE
from ...running.encoder import Encoder
from ...running.folders import loading, saved_json
from ..requests import EncoderOptions


def load_eraser(name: str, device: str | None) -> FaRMEraser:
    with loading(name):
        eraser = FaRMEraser.from_pretrained(name).set_params(device=device)
    # The commands match a run of columns by position.
    vars(eraser).pop("feature_names_in_", None)
    return eraser


def encoder_of(
    eraser: FaRMEraser, name: str, options: EncoderOptions, progress: bool = True
) -> Encoder:
    """Load the encoder below a saved eraser: the copy in its folder, else the one that it names.

    Its prompts are those that the eraser was fitted with, unless `options` has others.
    """
    from ...erasure.with_encoder import check_encoder, without_router

    config = eraser.head_.config
    whole = bool(saved_json(name, "modules.json"))
    if not (whole or config.encoder):
        raise InputError(
            f"{name} was fitted on vectors and names no encoder. It takes vectors: pass --vector, "
            "not --text or --with-encoder."
        )
    encoder = Encoder(
        name if whole else config.encoder,
        eraser.device,
        trust_remote_code=options.trust_remote_code,
        without=len(config.layers) if whole else 0,
        half=options.half_precision,
        progress=progress,
    )
    encoder.model[0] = without_router(encoder.model[0])
    # A config without prompts comes from a release that gave every text the default one.
    encoder.prompts.update(getattr(config, "prompts", {"document": encoder.default_prompt}))
    check_encoder(eraser.head_, encoder.forward([CHECK_SENTENCE]).vectors[0])
    for use, given in (("query", options.query_prompt), ("document", options.document_prompt)):
        if given not in (None, encoder.prompts[use]):
            warn(f"The eraser was fitted with the {use} prompt {encoder.prompts[use]!r}.")
            encoder.prompts[use] = given
    return encoder
