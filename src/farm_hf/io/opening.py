"""Opens a file as bytes or as text, whatever its compression and encoding."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import chardet
import fsspec
import pyarrow as pa

from ..errors import InputError, warn

# Among all code pages, chardet often takes French or Italian for Cyrillic.
_READ = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
# These are recognised only to be refused, since a few Western words can pass for one of them.
_REFUSED = ["cp1250", "iso8859-2", "cp1254", "cp1257"]
# What no Western text has: four accents in a row, or two kana of Shift JIS.
_OTHER_SCRIPT = re.compile(rb"[\xb8-\xff]{4}|[\x82\x83][^\x00-\x3f][\x82\x83]")
_DETECTED_BYTES = 2**24
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException, EOFError, OSError)


def compression(path: Path) -> str | None:
    return fsspec.utils.infer_compression(path.name)


def suffix_of(path: Path) -> str:
    return (Path(path.stem) if compression(path) else path).suffix.lower()


@contextmanager
def open_bytes(path: Path, mode: str = "rb") -> Iterator[Any]:
    # Not fsspec.open, which takes brackets and colons in a file's name for a pattern or a URL.
    with path.open(mode) as raw, fsspec.compression.compr[compression(path)](raw, mode=mode) as f:
        yield f


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    encoding = encoding or _encoding_of(path)
    with open_bytes(path) as file:
        yield io.TextIOWrapper(file, encoding, newline="")


def _encoding_of(path: Path) -> str:
    with open_bytes(path) as file:
        start = file.read(_DETECTED_BYTES)
    guess = chardet.detect(start, max_bytes=_DETECTED_BYTES, include_encodings=_READ + _REFUSED)
    found = (guess["encoding"] or "ascii").replace("ascii", "utf-8")
    if found.lower().startswith("utf"):
        return found
    if _OTHER_SCRIPT.search(start):
        raise UnicodeError("it is neither Unicode nor Western European")
    if found != "Windows-1252":
        raise UnicodeError(f"it looks more like {found} than like Windows-1252")
    warn(f"{path.name} is read as Windows-1252. If it is in another, pass --encoding.")
    return found


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Turn a failure to decode the file `name` into one message."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{name} cannot be read as text ({error}). Name its encoding with "
            "--encoding, such as cp1250, cp1251, cp1252 or gbk, or save it as UTF-8."
        ) from None
    except (*_DAMAGE, RuntimeError) as error:  # zipfile's error for a password is the last
        raise InputError(f"{name} is unreadable, damaged or misnamed: {error}") from None


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """Every line, without its padding."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and folder.")
    try:
        with open_text(path, encoding) as file:
            return [line.strip() for line in file]
    except UnicodeError as error:
        raise InputError(
            f"{path.name} cannot be read as text ({error}). Save it as UTF-8."
        ) from None
