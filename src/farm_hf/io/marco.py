"""MS MARCO's layout of documents and queries: an id, a tab and a text, with no header or quotes."""

import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from ..errors import InputError, warn
from .batch import Batch, blocks
from .columns import column_key
from .numbers import is_number

# The id is one word with a digit in it, which a column's name seldom is.
_LINE = re.compile(r"\S*\d\S*\t[^\t]*")


def is_id_and_text(head: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether a file that starts with these lines has this layout, and a text is asked for."""
    lines, keys = list(filter(str.strip, head)), set(map(column_key, wanted))
    if not ("text" in keys and lines and all(map(_LINE.fullmatch, lines))):
        return False
    name, text = lines[0].split("\t")
    return not (keys & {column_key(name), column_key(text)} or is_number(text))


def id_and_text_batches(lines: Iterable[str], name: str) -> Iterator[Batch]:
    warn(f"{name} has no header, so its two columns are read as 'id' and 'text'.")
    numbered = ((n, line.rstrip("\r\n")) for n, line in enumerate(lines, 1) if line.strip())
    for rows, block in blocks(numbered):
        for row in (n for n, line in zip(rows, block, strict=True) if "\t" not in line):
            raise InputError(f"{name}, line {row}: no tab. Write an id, a tab and the text.")
        ids, texts = zip(*(line.split("\t", 1) for line in block), strict=True)
        yield Batch(pa.table({"id": ids, "text": texts}), rows)
