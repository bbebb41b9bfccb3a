"""Files and folders that appear whole or not at all, and replace only what farm-hf wrote."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock

from .errors import InputError

# Lists the files of a result, each with its fingerprint.
MANIFEST = ".farm-hf.json"
# Holds a complete new result while its files move into the folder around it.
_PENDING = ".farm-hf-pending"
_OUTGOING = ".outgoing.json"
# Loaders start from these, so they leave first and arrive last.
_ENTRIES = ("config.json", "adapter_config.json", "modules.json", "report.json", "comparison.json")
_WEIGHTS = ("config.json", "model.safetensors")
_TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
_REPORT = ("report.json", "report.html")
# Says something about single rows, so it never stays in a model's folder.
HELD_OUT = "held_out.json"
_MODEL = ("README.md", "modules.json", HELD_OUT, *_WEIGHTS, *_TOKENIZER)


def local_path(path: str | PathLike[str]) -> Path:
    """Return `path` as a `Path`. A URL is refused, since `Path` takes `s3://` for a folder."""
    path = Path(path)
    if url := re.fullmatch(r"([A-Za-z][\w+.:-]+):/+(.*)", path.as_posix()):
        raise InputError(
            f"{url[1]}://{url[2]} is a URL, and farm-hf writes to local paths only. Write to a "
            "local or mounted folder, and copy the result from there."
        )
    return path


def check_file(path: str | PathLike[str], overwrite: bool) -> Path:
    """Refuse before the work what `staged_file` would refuse after it."""
    path = local_path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file's name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")
    return path


def check_folder(path: str | PathLike[str], overwrite: bool, for_model: bool = True) -> Path:
    """Refuse before the work what `staged_folder` would refuse after it."""
    path = local_path(path).resolve()
    if not for_model and any(
        name.endswith(("config.json", ".safetensors")) for name in _ours(path)
    ):
        raise InputError(
            f"{path} holds a model, which a report never replaces. Choose another folder."
        )
    _outgoing(path, [*_REPORT, *_MODEL * for_model], overwrite)
    return path


@contextmanager
def _scratch(path: Path, inside: bool = False) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    home = path if inside else path.parent
    with tempfile.TemporaryDirectory(prefix=f".{path.name[:60]}-", dir=home) as scratch:
        yield Path(scratch)


@contextmanager
def _one_at_a_time(path: Path, scratch: Path) -> Iterator[None]:
    """Lock `path`, so that of two runs that finish together the second sees the first's result."""
    lock = scratch.with_name(f".{path.name[:60]}.lock")
    with ExitStack() as stack:
        with suppress(NotImplementedError, OSError):  # a file system without locks
            stack.enter_context(FileLock(lock))
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


@contextmanager
def staged_file(path: str | PathLike[str], overwrite: bool = False) -> Iterator[Path]:
    """Yield a path to write to; it becomes `path` only if the block ends without an error."""
    path = check_file(path, overwrite)
    with _scratch(path) as scratch:
        yield scratch / path.name
        with _one_at_a_time(path, scratch):
            os.replace(scratch / path.name, check_file(path, overwrite))


@contextmanager
def staged_folder(path: str | PathLike[str], overwrite: bool = False) -> Iterator[Path]:
    """Yield a folder to fill; its files move into `path` only if the block ends without error."""
    _outgoing(local_path(path).resolve(), [], overwrite)
    with staging(path) as folder:
        yield folder
        publish(folder, path, overwrite)


@contextmanager
def staging(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield an empty, hidden folder on the file system of `path`, and remove it afterwards."""
    path = local_path(path).resolve()
    inside = path.exists() and (os.path.ismount(path) or not os.access(path.parent, os.W_OK))
    with _scratch(path, inside) as scratch:
        (folder := scratch / "new").mkdir()
        yield folder


def check_room(folder: Path, path: Path, overwrite: bool) -> None:
    """Refuse now if `publish` would refuse to move the files of `folder` into `path`."""
    _outgoing(path, _files(folder), overwrite)


def publish(folder: Path, path: str | PathLike[str], overwrite: bool) -> None:
    """Move the files of a `staging` folder into `path`.

    They replace all that an earlier run left there. The user's own files stay.
    """
    path = local_path(path).resolve()
    files = {name: fingerprint(folder / name) for name in _files(folder) if name != MANIFEST}
    (folder / MANIFEST).write_text(json.dumps(files, indent=1))
    # safetensors writes for the owner alone, while the manifest has the mode that the umask gives.
    for name in files:
        with suppress(OSError):  # a file system without modes
            shutil.copymode(folder / MANIFEST, folder / name)
    with _one_at_a_time(path, folder.parent):
        _move_in(folder, path, _outgoing(path, list(files), overwrite))


def _move_in(folder: Path, path: Path, outgoing: list[str]) -> None:
    if not path.exists():
        folder.rename(path)
        return
    (folder / _OUTGOING).write_text(json.dumps(outgoing))
    try:
        folder.rename(path / _PENDING)
        _finish(path)
    finally:
        _finish(path)  # again, if the first was interrupted


def _finish(path: Path) -> None:
    """Move a pending result into `path`. Stopped at any point, this can be run again."""
    if not (pending := path / _PENDING).exists():
        return
    if (pending / _OUTGOING).exists():
        for name in sorted(_json(pending / _OUTGOING), key=lambda name: name not in _ENTRIES):
            if _within(path, name):
                (path / name).unlink(missing_ok=True)
                for parent in Path(name).parents[:-1]:
                    with suppress(OSError):
                        (path / parent).rmdir()
        (pending / _OUTGOING).unlink()
    for folder in filter(Path.is_dir, pending.rglob("*")):
        (path / folder.relative_to(pending)).mkdir(parents=True, exist_ok=True)
    for name in sorted(_files(pending), key=lambda name: name in _ENTRIES):
        os.replace(pending / name, path / name)
    shutil.rmtree(pending)


def _outgoing(path: Path, incoming: list[str], overwrite: bool) -> list[str]:
    """The files of an earlier result. Refuses if they may not go, or others are in the way."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give a folder's name.")
    ours = _ours(path)
    for name in incoming:
        blocked = [p for p in Path(name).parents if (path / p).is_file() or (path / p).is_symlink()]
        if blocked or (name not in ours and os.path.lexists(path / name)):
            raise InputError(
                f"{path / (blocked[0] if blocked else name)} is your own file, or has changed "
                "since farm-hf wrote it, so it is left alone. Move it, or choose another folder."
            )
    if ours - {MANIFEST} and not overwrite:
        raise InputError(
            f"{path} already holds a model or report. Choose another folder, or replace it "
            "with --overwrite (overwrite=True in Python)."
        )
    return sorted(ours)


def _ours(path: Path) -> set[str]:
    """The files that farm-hf wrote, and that are unchanged or say that they are its own."""
    _finish(path)
    listed = _json(path / MANIFEST)
    marks = ("farm_format_version", "farm_data")
    marked = {name for name in _ENTRIES if any(mark in _json(path / name) for mark in marks)}
    # A stock classifier's config does not say who saved it, but its card does.
    if not listed and _is_our_card(path) and "architectures" in _json(path / "config.json"):
        marked.add("config.json")
    companions = {name for mark in marked for name in _companions(path, mark)}
    if "config.json" in listed:
        companions = {
            name for name in companions if name.startswith(("report.", "comparison.", HELD_OUT))
        }
    same = {
        name
        for name in listed
        if _within(path, name)
        and (path / name).is_file()
        and fingerprint(path / name) == listed[name]
    }
    found = {MANIFEST, *marked, *same, *(name for name in companions if name not in listed)}
    return {name for name in found if (path / name).is_file()}


def _companions(path: Path, mark: str) -> list[str]:
    """The files that belong to `mark` without a manifest, as after `save_pretrained`."""
    if mark != "config.json":
        beside = {
            "report.json": ["report.html", HELD_OUT],
            "comparison.json": ["comparison.csv", "comparison.png", HELD_OUT],
        }
        return beside.get(mark, [])
    names = ["configuration_farm.py", "modeling_farm.py", "model.safetensors"]
    names += ["configuration_farm_constrained.py", "modeling_farm_constrained.py"]
    index = "model.safetensors.index.json"
    names += [index, *_json(path / index).get("weight_map", {}).values()]
    names += ["README.md"] * _is_our_card(path)
    if _json(path / mark).get("model_type") != "farm_head":
        names += [*_TOKENIZER, "chat_template.jinja"]
    elif modules := [module["path"] for module in _json(path / "modules.json")]:
        saved = (*_WEIGHTS, *_TOKENIZER, "sentence_bert_config.json")
        names += ["modules.json", "config_sentence_transformers.json"]
        names += [f"{module}/{name}" for module in filter(None, modules) for name in saved]
    return [name for name in names if _within(path, name)]


def _is_our_card(path: Path) -> bool:
    card = path / "README.md"
    return card.is_file() and b"It was made with farm-hf, which builds on" in card.read_bytes()


def fingerprint(path: Path) -> str:
    """The size, and a digest of the first and last megabyte: cheap for weights of any size."""
    with path.open("rb") as file:
        size, digest = path.stat().st_size, hashlib.sha256(file.read(2**20))
        file.seek(max(file.tell(), size - 2**20))
        digest.update(file.read())
    return f"{size}-{digest.hexdigest()}"


def _within(path: Path, name: str) -> bool:
    """Whether `name` lies in `path`. The names that a downloaded folder lists are not trusted."""
    return (path / name).parent.resolve().is_relative_to(path.resolve())


def _files(folder: Path) -> list[str]:
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def _json(path: Path) -> Any:
    with suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), (dict, list)):
            return content
    return {}
