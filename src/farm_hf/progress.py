"""Progress as a bar on a terminal, and as a line now and then in a log."""

import io
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm as text_bar
from tqdm.auto import tqdm

from .errors import tell

_SECONDS_BETWEEN_LINES = 30


class _Lines(io.StringIO):
    def write(self, text: str) -> int:
        if text.strip():
            tell(text.strip())
        return len(text)


def progress(
    title: str,
    steps: Iterable[Any] | None = None,
    total: int | None = None,
    unit: str = "steps",
    is_shown: bool | None = None,
) -> Any:
    """A tqdm over `steps`, or one to `update` by hand. `is_shown` forces the bar on or off."""
    shared = {"desc": title, "total": total, "unit": f" {unit}", "leave": False}
    bar = tqdm(steps, disable=None if is_shown is None else not is_shown, **shared)
    if is_shown is not None or not bar.disable:
        return bar
    left = " of {total:,}{unit}, {remaining} left" if bar.total else "{unit}"
    pause = dict.fromkeys(("delay", "mininterval", "maxinterval"), _SECONDS_BETWEEN_LINES)
    return text_bar(steps, file=_Lines(), bar_format="{desc}: {n:,}" + left, **pause, **shared)
