"""Finds a model's files without loading it, and the folder of its review."""

import os
from pathlib import Path

_CONFIGS = ("config.json", "adapter_config.json", "modules.json")
# The name of a report in a review, where it goes if it tells of single rows.
PRIVATE_REPORT = "private_report"


def local_folder(model: str) -> Path | None:
    """The model's own folder, or that of its copy in the Hub's cache."""
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import try_to_load_from_cache

    try:
        cached = [try_to_load_from_cache(model, name) for name in _CONFIGS]
    except ValueError:  # no name on the Hub, which the loader will say
        return None
    return next((Path(config).parent for config in cached if isinstance(config, str)), None)


def weight_files(model: str) -> list[Path]:
    """The files of weights at the top of a model's folder, or else those of its modules."""
    if (folder := local_folder(model)) is None:
        return []
    return sorted(folder.glob("*.safetensors")) or sorted(folder.glob("*/*.safetensors"))


def review_folder(output: Path, has_model: bool) -> Path:
    """Where the files about single rows go, for a result in the absolute path `output`.

    A model's folder is uploaded with all that lies in it, so they go beside the outermost one.
    They stay in `output` if it neither gets a model nor lies in a model's folder.
    """
    models = [output] * has_model + list(filter(_holds_model, (output, *output.parents)))
    if not models:
        return output
    return Path(f"{models[-1]}-review", output.relative_to(models[-1]))


def page_of(output: Path) -> Path:
    """The page of the result in `output`, which lies there or in its review."""
    page, review = output / "report.html", review_folder(output.resolve(), has_model=False)
    return page if page.exists() else Path(os.path.relpath(review), f"{PRIVATE_REPORT}.html")


def _holds_model(folder: Path) -> bool:
    weights = [*folder.glob("*.safetensors"), *folder.glob("*model*.bin")]
    has_config = any((folder / name).is_file() for name in _CONFIGS)
    return has_config and (bool(weights) or (folder / "modules.json").is_file())
