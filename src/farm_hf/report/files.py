"""What every report does with files: JSON in and out, and its page."""

import json
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import TypeAdapter, ValidationError

from ..errors import InputError
from ..saving import staged_file


class SavedReport:
    """A dataclass that has `to_dict` and `_page`."""

    _format_version: ClassVar[int]

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def _page(self) -> str:
        raise NotImplementedError

    def _as_json(self, fields: dict[str, Any]) -> dict[str, Any]:
        data = {"farm_format_version": self._format_version, **fields}
        return json.loads(json.dumps(data, allow_nan=False, default=_plain))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        version = data.get("farm_format_version")
        if not isinstance(version, int) or version > cls._format_version:
            raise InputError(
                f"The report has farm_format_version {version}; this farm-hf reads up to "
                f"{cls._format_version}. Upgrade farm-hf, or check that the file is its "
                "report.json."
            )
        try:
            return TypeAdapter(cls).validate_python(data)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise InputError(f"The report is damaged at {where}: {first['msg']}.") from None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a saved `report.json`. Its page is whole but for any t-SNE picture."""
        return cls.from_dict(json.loads(Path(path).read_bytes()))

    def save_json(self, path: str | PathLike[str]) -> None:
        with staged_file(path, overwrite=True) as staged:
            staged.write_text(json.dumps(self.to_dict(), indent=1, ensure_ascii=False), "utf-8")

    def save_html(self, path: str | PathLike[str]) -> None:
        """Write one page that needs no network and no other file."""
        page = self._page()
        with staged_file(path, overwrite=True) as staged:
            staged.write_text(page, "utf-8")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)
