"""Writes an encoder and its eraser as one folder."""

from pathlib import Path
from typing import Any

from ..models import FaRMDebiasingHead


def save_with_encoder(head: FaRMDebiasingHead, encoder: Any, folder: Path) -> None:
    from .encoder import with_encoder

    with_encoder(head, encoder).save(folder)
    (folder / "README.md").write_text(head.model_card or "", "utf-8")
