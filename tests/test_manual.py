"""Runs the commands and the Python of the README and of each page of the manual, as typed.

A page runs from top to bottom, in a folder of its own that holds what `farm-hf demo` leaves. In
`sh` blocks, the lines that start with `farm-hf` are run. Each must exit with 0, unless it ends in a
comment such as `# exits with 1`. An example that cannot run here belongs in a `text` block.

Tiny models lie in that folder under the Hub models' names, so they are loaded in their place. The
demo has few rows, and a repair takes few steps. FARM_REAL_MODELS=1 turns all three economies off.
"""

import inspect
import os
import re
import shlex
import shutil
from contextlib import chdir

import pytest

from farm_hf.cli.run import demo_data
from farm_hf.terms import counterfactual

from .conftest import ROOT, run_command
from .tiny import make_stand_ins

REAL_MODELS = os.environ.get("FARM_REAL_MODELS") == "1"
FEW_ROWS, FEW_STEPS = 120, 3
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_of(page):
    """The language and the code of each block. Blank lines keep the page's line numbers."""
    text = page.read_text()
    for block in re.finditer(r"^```(sh|python)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        yield block[1], "\n" * text.count("\n", 0, block.start(2)) + block[2]


def commands_of(code):
    """The arguments of each `farm-hf` line, and the exit code that the page promises."""
    for line in code.replace("\\\n", " ").splitlines():
        if line.startswith("farm-hf "):
            promised = re.search(r"#.*\bexits with (\d)", line)
            yield shlex.split(line, comments=True)[1:], int(promised[1]) if promised else 0


def has_examples(page):
    if page.name == "extending.md":  # test_extending.py runs these
        return False
    return any(kind == "python" or any(commands_of(code)) for kind, code in blocks_of(page))


def run_demo(folder):
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        if not REAL_MODELS:
            patch.setattr(demo_data, "_SKEWED_ROWS", FEW_ROWS)
            patch.setattr(demo_data, "_EVEN_ROWS", FEW_ROWS)
            make_stand_ins(folder, inspect.getsource(demo_data))
        status, printed = run_command("demo")
    assert status == 0, printed


@pytest.fixture(scope="session")
def after_demo(made_once):
    """The folder in which the demo was run."""
    return made_once("after-demo", run_demo)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning", "ignore:.*pin_memory")
@pytest.mark.parametrize("page", [*filter(has_examples, PAGES)], ids=lambda page: page.stem)
def test_the_examples_run(page, after_demo, tmp_path, monkeypatch, cli, quick):
    monkeypatch.chdir(shutil.copytree(after_demo, tmp_path / "home"))
    if not REAL_MODELS:
        # A model without a stand-in must fail, and not be downloaded.
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        monkeypatch.setattr(counterfactual, "progress", lambda title, steps: steps[:FEW_STEPS])
    names = {"__name__": "__main__"}
    for kind, code in blocks_of(page):
        if '.push_to_hub("you/head"' in code:  # tests/hub runs that one against a Hub of its own
            continue
        if kind == "python":
            exec(compile(code, page, "exec"), names)
            continue
        for arguments, promised in commands_of(code):
            if arguments != ["demo"]:  # that one has been run
                status, printed = cli(*arguments)
                assert status == promised, f"farm-hf {shlex.join(arguments)}\n{printed}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_outside_the_manual_leads_somewhere():
    """`make docs` checks the links of the manual's own pages."""
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("benchmarks/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            is_listed = anchor and not anchor.startswith("farm_hf.")  # those are generated
            if not target.exists() or (is_listed and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
