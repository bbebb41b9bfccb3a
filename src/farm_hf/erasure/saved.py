"""Opens a saved eraser, and the encoder below it."""

from ..cli.files.erasers import encoder_of, load_eraser

__all__ = ["encoder_of", "load_eraser"]
