import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from farm_hf import InputError, saving
from farm_hf.saving import check_folder, staged_file, staged_folder

OURS = '{"farm_format_version": 1}'
OLD = {"config.json": OURS, "README.md": "old", "1_Dense/model.safetensors": "old", "a.py": "old"}
NEW = {"config.json": f"{OURS} ", "README.md": "new", "2_Dense/model.safetensors": "new"}
MINE = {"best.safetensors": "mine", "model_v2.safetensors": "mine", "1_Dense/notes.txt": "mine"}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def save(path, files, overwrite=True):
    with staged_folder(path, overwrite) as folder:
        fill(folder, files)


def content(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != saving.MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_text("latin-1") for path in files}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_only_our_files_are_replaced(out, monkeypatch):
    save(out, OLD)
    fill(out, MINE)
    (out / "link").symlink_to("1_Dense", target_is_directory=True)
    with pytest.raises(InputError, match="--overwrite"):
        save(out, NEW, overwrite=False)
    monkeypatch.chdir(out)
    save(".", NEW)
    assert content(Path()) == content(out) == NEW | MINE and (out / "link").is_symlink()
    assert list(out.parent.iterdir()) == [out]


def test_a_report_leaves_the_users_readme_and_config(out):
    mine = MINE | {"README.md": "mine", "config.json": '{"lr": 1}', "tokenizer.json": "{}"}
    fill(out, mine)
    for overwrite in (False, True):
        check_folder(out, overwrite, for_model=False)
        save(out, report := {"report.json": OURS, "report.html": str(overwrite)}, overwrite)
        assert content(out) == mine | report
    for refused in (lambda: check_folder(out, True), lambda: save(out, NEW)):
        with pytest.raises(InputError, match="is your own file"):
            refused()
    assert content(out) == mine | report


@pytest.mark.parametrize("model", [OLD, {"adapter_config.json": "{}", "report.json": OURS}])
def test_a_report_never_replaces_a_model(out, model):
    save(out, model)
    with pytest.raises(InputError, match="never replaces"):
        check_folder(out, True, for_model=False)


def test_an_edited_card_is_the_users(out):
    save(out, OLD)
    fill(out, {"README.md": "old, and my remarks"})
    with pytest.raises(InputError, match=r"README\.md is your own file, or has changed"):
        check_folder(out, True)


def test_a_manifest_cannot_reach_outside(out):
    save(out, OLD)
    fill(out.parent, {"mine.txt": "mine"})
    listed = json.loads((out / saving.MANIFEST).read_text())
    listed["../mine.txt"] = saving.fingerprint(out.parent / "mine.txt")
    (out / saving.MANIFEST).write_text(json.dumps(listed))
    save(out, NEW)
    assert (out.parent / "mine.txt").exists() and content(out) == NEW


@pytest.mark.parametrize("kind", ["weave", "bert"])
def test_a_folder_without_a_manifest_is_known_by_its_content(out, kind):
    shutil.copytree(Path(__file__).parent / "saved" / "1" / kind, out)
    card = "It was made with farm-hf, which builds on FaRM"
    fill(out, {"README.md": card, "report.json": OURS, "report.html": "", "modeling_farm.py": ""})
    fill(out, {"held_out.json": "{}"})
    modules = {"modules.json": '[{"path": "1_Dense"}]', "1_Dense/model.safetensors": ""}
    fill(out, MINE | (modules if kind == "weave" else {"tokenizer.json": "{}"}))
    check_folder(out, True)
    save(out, NEW)
    assert content(out) == NEW | MINE


def test_of_two_runs_into_one_file_the_later_stops(tmp_path):
    path = tmp_path / "out.csv"
    with pytest.raises(InputError, match="exists"), staged_file(path) as later:
        later.write_text("later")
        with staged_file(path) as earlier:
            earlier.write_text("earlier")
    assert content(tmp_path) == {"out.csv": "earlier"}


def test_of_two_runs_that_finish_together_one_stops(out, monkeypatch):
    """The second run reaches its last check while the first is between its own and the move."""
    out.mkdir()
    arrived, second = Event(), []
    acquire, move_in = saving.FileLock.acquire, saving._move_in

    def announce(lock, *arguments, **options):
        if second:
            arrived.set()
        return acquire(lock, *arguments, **options)

    def let_the_second_in(*arguments):
        if not second:
            second.append(None)
            second[0] = pool.submit(save, out, NEW, overwrite=False)
            second[0].add_done_callback(lambda _: arrived.set())
            arrived.wait()
        move_in(*arguments)

    monkeypatch.setattr(saving.FileLock, "acquire", announce)
    monkeypatch.setattr(saving, "_move_in", let_the_second_in)
    with ThreadPoolExecutor(1) as pool:
        save(out, OLD, overwrite=False)
    assert "--overwrite" in str(second[0].exception()) and content(out) == OLD


# Kills itself before its n-th change to the disk, for each n, and keeps each folder as it was left.
KILLER = """
import itertools, json, os, signal, sys
from pathlib import Path
from farm_hf import saving

old, new, mine = json.loads(sys.argv[1])

def save(path, files):
    with saving.staged_folder(path, True) as folder:
        fill(folder, files)

def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)

def die(event, _, steps=itertools.count()):
    if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir") and next(steps) == n:
        os.kill(os.getpid(), signal.SIGKILL)

for n in itertools.count():
    save(out := Path(str(n), "out"), old)
    fill(out, mine)
    if not os.fork():
        sys.addaudithook(die)
        save(out, new)
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


def test_a_kill_at_any_step_leaves_the_old_result_or_the_new(python, tmp_path):
    python("-c", KILLER, json.dumps([OLD, NEW, MINE]))
    folders, whole = list(tmp_path.glob("[0-9]*/out")), [OLD | MINE, NEW | MINE]
    assert len(folders) > 10
    for folder in folders:
        shown = {k: v for k, v in content(folder).items() if not k.startswith(".")}
        assert shown in whole or "config.json" not in shown
        check_folder(folder, True)  # finishes the move
        assert content(folder) in whole
    assert all(state in map(content, folders) for state in whole)
    for folder in folders:
        save(folder, OLD)
        assert content(folder) == OLD | MINE


def test_weights_can_be_read_by_whoever_can_read_the_rest(out):
    with staged_folder(out) as folder:
        fill(folder, NEW)
        (folder / "2_Dense/model.safetensors").chmod(0o600)
        usual = (folder / "README.md").stat().st_mode
    assert {(out / name).stat().st_mode for name in NEW} == {usual}
