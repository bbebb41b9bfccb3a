import gc
import io
import os
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from unittest import mock

# Test processes share the cores, and libraries read this when they are imported.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
ROOT = Path(__file__).parent.parent
gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    for item in items:
        if {"python", "shared", "torchrun"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="module", autouse=True)
def _spare_the_garbage_collector():
    """The libraries hold a million lasting objects, and every `Trainer` asks for a full scan."""
    gc.freeze()


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """`made_once(name, fill)` is a folder that `fill(folder)` filled once, for all test processes.

    Tests must not change it.
    """
    home = tmp_path_factory.getbasetemp()
    home = home.parent if "PYTEST_XDIST_WORKER" in os.environ else home

    def folder_of(name, fill):
        folder, done = home / name, home / f"{name}.done"
        with FileLock(home / f"{name}.lock"):
            if not done.exists():
                folder.mkdir(exist_ok=True)
                fill(folder)
                done.touch()
        return folder

    return folder_of


@pytest.fixture(scope="session")
def shared():
    path = ROOT.parent / "shared" / "data"
    if not path.exists():
        pytest.skip("the real data sets in ../shared/data are not part of the repository")
    return path


@pytest.fixture(scope="session")
def encoder_dir(tmp_path_factory):
    from .tiny import make_encoder

    return make_encoder(tmp_path_factory.mktemp("tiny-bert"))


@pytest.fixture(scope="session")
def chat_dir(tmp_path_factory):
    from .tiny import save_chat_model

    return save_chat_model(tmp_path_factory.mktemp("tiny-chat"))


@pytest.fixture(scope="session")
def sentences():
    from .tiny import make_sentences

    return pd.DataFrame(make_sentences(400))


@pytest.fixture(scope="session")
def blobs():
    """1,800 rows of width 12. Group b has another mean and another spread; the label is apart."""
    rng = np.random.default_rng(0)
    x, b = rng.normal(size=(1800, 12)).astype("f"), rng.random(1800) < 0.5
    x[b, 0] += 5
    x[b, 1:3] *= 2.5
    return x, np.where(b, "b", "a"), (x[:, 5] + x[:, 6] > 0).astype(int)


@contextmanager
def quick_audits():
    """Audits in this block run the linear probe alone, and leave their pages empty."""
    from farm_hf import AuditReport
    from farm_hf.auditing.probes import PROBES

    with (
        mock.patch.dict(PROBES, {"linear": PROBES["linear"]}, clear=True),
        mock.patch.object(AuditReport, "save_html", lambda report, path: Path(path).touch()),
    ):
        yield


@pytest.fixture
def quick():
    """For a test that audits in Python, and is about neither the probes nor the page."""
    with quick_audits():
        yield


def run_whole_command(*arguments):
    """Runs the command line in this process, and returns its exit code and what it printed."""
    from farm_hf.cli.main import main

    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code, out.getvalue() + err.getvalue()


def run_command(*arguments):
    with quick_audits():
        return run_whole_command(*arguments)


@pytest.fixture(scope="session")
def cli():
    return run_command


@pytest.fixture(scope="session")
def whole_cli():
    """The command line with every probe, and with its pages."""
    return run_whole_command


def run_python(folder, *arguments, **environment):
    """Runs a new Python process, and returns what it printed."""
    paths = filter(None, [str(ROOT), str(ROOT / "src"), os.environ.get("PYTHONPATH")])
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_two_processes(folder, *arguments, **environment):
    """They meet on the loopback address."""
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launcher = ["-m", "torch.distributed.run", "--nnodes=1", "--nproc_per_node=2", *meeting]
    interface = "lo0" if sys.platform == "darwin" else "lo"
    return run_python(folder, *launcher, *arguments, GLOO_SOCKET_IFNAME=interface, **environment)


@pytest.fixture
def python(tmp_path):
    return partial(run_python, tmp_path)


@pytest.fixture
def torchrun(tmp_path):
    return partial(run_two_processes, tmp_path)
