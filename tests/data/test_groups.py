import numpy as np
import pytest

from farm_hf.data.groups import finer_groups, read_attribute, read_categories
from farm_hf.data.tasks import read_task

SPELLINGS = [
    *("Female", "female.", '"female"', "'female'", "“female”.", '"female."'),
    *("fe\u200bmale", "\ufefffemale", "female\u200e", "\u00a0female ", "\uff46emale"),
    "\uff26\uff25\uff2d\uff21\uff2c\uff25\u3000",  # in full-width capitals, with a wide space
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_are_one_group_and_one_class(spelling):
    column = ["female", "female", spelling, "male"]
    read = read_attribute(column, "sex")
    assert read.groups == ("female", "male") and read.codes.tolist() == [0, 0, 0, 1]
    assert len(read.notices) == 1
    assert read_task(column, [column[::-1]]).classes == ("female", "male")
    listed = read_attribute([["female"], ["female"], [spelling, "deaf"]], "identity")
    assert listed.single_groups == ("deaf", "female")


def test_width_does_not_count_in_digits_or_kana():
    read = read_categories(["18", "\uff11\uff18", "\u30ac", "\uff76\uff9e"], "g")
    assert read.codes.tolist() == [0, 0, 1, 1]


def test_names_that_differ_in_meaning_stay_apart():
    names = ["A", "A'", "A+", "A-", "5", ".5", "0.5", ".", "..", "''", "C", "C#"]
    assert sorted(read_categories(names, "tags").groups) == sorted(names)


def test_a_cell_with_only_invisible_characters_is_unknown():
    assert read_categories(["a", "\u200b", "\ufeff ", "b"], "g").codes.tolist() == [0, -1, -1, 1]


def test_finer_groups():
    ages = finer_groups(read_attribute(np.arange(100), "age", continuous=True))
    assert (ages.groups[0], ages.groups[-1], len(ages.groups)) == ("0 to 4", "95 to 99", 20)
    both = finer_groups(read_attribute([["a"], ["b"], ["b", "a"], None], "identity"))
    assert both.groups == ("a", "b", "a + b") and both.codes.tolist() == [0, 1, 2, -1]
    assert finer_groups(read_attribute([1, 2, 3], "children", continuous=True)) is None
    assert finer_groups(read_attribute([["a"], ["b"]], "identity")) is None
