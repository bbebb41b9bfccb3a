"""Files of an id, a tab and a text, without a header."""

import pytest

from farm_hf import FaRMWarning, InputError
from farm_hf.io.reading import Source

ROWS = [["007", '"Quoted" at the start'], ["D8", 'an "open quote'], ["9", "a, b; c"], ["10", ""]]


def read(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return Source(str(path), ["text", "id"]).table()


@pytest.mark.parametrize("name", ["collection.tsv", "queries.txt"])
def test_the_first_line_is_a_row_and_quotes_are_text(tmp_path, name):
    with pytest.warns(FaRMWarning, match="no header"):
        table = read(tmp_path / name, map("\t".join, ROWS))
    assert list(table) == ["id", "text"] and table.to_numpy().tolist() == ROWS


@pytest.mark.parametrize("header", [["id", "body"], ["id2", "text"]])
def test_a_header_stays_a_header(tmp_path, header):
    table = read(tmp_path / "a.tsv", ["\t".join(header), "1\tone", "2\ttwo"])
    assert list(table) == header and len(table) == 2


@pytest.mark.filterwarnings("ignore:.*no header")
def test_a_broken_line_is_named(tmp_path):
    with pytest.raises(InputError, match="line 71: no tab"):
        read(tmp_path / "a.tsv", [*(f"{i}\ta text" for i in range(70)), "its second half"])
