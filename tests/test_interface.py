"""`released/` records what each release's manual showed. Never rewrite those files."""

import doctest
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

import farm_hf

from . import interface
from .conftest import ROOT
from .tiny import make_rows, make_tokenizer

RELEASES = sorted((Path(__file__).parent / "released").glob("*.json"))
# These commands took the flag, and could only fail with it.
DROPPED = {(command, "--max-flips") for command in ("erase", "constrain", "train")}


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_released_names_and_arguments_stay(release):
    now = interface.callables()
    for name, then in json.loads(release.read_text())["callables"].items():
        assert name in now
        assert {parameter: now[name].get(parameter) for parameter in then} == then, name
        assert all(how["default"] or p in then for p, how in now[name].items()), name


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_released_flags_stay(release):
    now = interface.commands()
    for command, then in json.loads(release.read_text())["commands"].items():
        for flag, old in then.items():
            if (command, flag) in DROPPED:
                assert flag not in now[command] and flag in (ROOT / "CHANGELOG.md").read_text()
                continue
            new = now[command][flag]
            assert new["multiple"] >= old["multiple"]
            assert new["default"] == old["default"], (command, flag)
        required = [{f for f in flags if flags[f]["required"]} for flags in (now[command], then)]
        assert required[0] <= required[1]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*pin_memory")
@pytest.mark.parametrize("name", sorted(farm_hf._HOMES.keys() - {"AdapterReport"}))
def test_each_public_name_has_an_example_that_runs(
    name, blobs, encoder_dir, chat_dir, tmp_path, monkeypatch, quick
):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    given = dict(zip(("X", "gender", "labels"), (part[:300] for part in blobs), strict=True))
    given |= {"farm_hf": farm_hf, "torch": torch, "np": np, "ENCODER": str(encoder_dir)}
    given |= {"tokenizer": make_tokenizer(), "rows": make_rows(8), "CHAT_MODEL": chat_dir}
    test = doctest.DocTestParser().get_doctest(getattr(farm_hf, name).__doc__, given, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert attempted and not failed
    assert f"::: farm_hf.{name}\n" in (Path(__file__).parents[1] / "docs/reference.md").read_text()


def test_the_eraser_does_not_load_peft(python):
    code = (
        "import sys, numpy as np, farm_hf\n"
        "x = np.random.default_rng(0).normal(size=(40, 4))\n"
        "farm_hf.FaRMEraser('linear').fit(x, x[:, 0] > 0).save_pretrained('out')\n"
        "farm_hf.FaRMEraser.from_pretrained('out').transform(np.eye(4))\n"
        "print('peft' in sys.modules)"
    )
    assert python("-c", code).strip() == "False"


def test_no_two_classes_share_a_name():
    sources = (path.read_text() for path in (ROOT / "src").rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"^class (\w+)", text, re.M))
    assert len(names) > 50 and [name for name, count in names.items() if count > 1] == []
