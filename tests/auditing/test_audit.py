import os
import re
import shutil
import subprocess
from dataclasses import replace

import datasets
import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.neighbors import NearestNeighbors

from benchmarks import plain
from benchmarks.fixed_split import audit_on
from farm_hf import InputError, audit, mdl
from farm_hf.auditing.probes import PROBES, rows
from farm_hf.auditing.statistics import geometry
from farm_hf.data.splits import hold_out, linked


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def found(report):
    return next(iter(report.attributes.values()))


@pytest.mark.slow
def test_noise_is_not_called_leakage(rng, only):
    only("leakage")
    report = audit(rng.normal(size=(1200, 4)), rng.integers(2, size=1200))
    leak = found(report).after.leakage
    assert not leak.detected and leak.chance == 0.5 and len(leak.probes) == 8
    assert report.verdict[0].startswith("No probe could read")
    assert "too few test rows" in str(audit(rng.normal(size=(150, 2)), [0, 1] * 75))


@pytest.mark.parametrize("hiding", ["shrunk", "xor", "spread", "mirrored", "clusters"])
@pytest.mark.slow
def test_hidden_attributes_are_found_as_well_as_by_scikit_learn(rng, only, hiding):
    only("leakage", with_mdl=True)
    x, g = rng.normal(size=(600, 6)), rng.integers(2, size=600)
    if hiding == "shrunk":
        x[:, 0] = g * 1e-4
        x = x @ np.linalg.qr(rng.normal(size=(6, 6)))[0]
    elif hiding == "xor":
        g = (x[:, 0] * x[:, 1] > 0).astype(int)
    elif hiding == "spread":
        x[g == 1] *= 2.5
    elif hiding == "mirrored":
        x[:, 0] += np.where(g, 3, -3)
    else:
        cluster = rng.integers(24, size=600)
        x, g = 3 * rng.normal(size=(24, 6))[cluster] + x, cluster % 2
    test = np.arange(600) >= 400
    ours = found(audit_on(test, x.astype("f"), g)).after
    assert ours.leakage.balanced_accuracy > max(
        0.85, max(plain.probe_scores(x, g, test).values()) - 0.02
    )
    assert ours.mdl.compression > 1.3


@pytest.mark.slow
def test_a_rare_group_leaks_though_accuracy_is_near_the_majority_rate(rng, only):
    only("leakage", probes=["linear"])
    g = rng.random(3000) < 0.1
    x = rng.normal(size=(3000, 5)) + np.outer(g, [1.47, 0, 0, 0, 0])  # an AUC of 0.85
    leak = found(audit(x, g)).after.leakage
    assert leak.detected and leak.balanced_accuracy > 0.7
    assert abs(leak.accuracy - leak.majority_rate) < 0.03


@pytest.mark.slow
def test_a_probe_far_below_chance_is_leakage(rng, only):
    only("leakage", probes=["linear"])
    g, test = rng.integers(2, size=600), np.arange(600) >= 400
    x = rng.normal(size=(600, 3)) + 5 * (g ^ test)[:, None]
    leak = found(audit_on(test, x, g)).after.leakage
    assert leak.balanced_accuracy > 0.95 and leak.probes["linear"].flipped


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.5, 0.1])
def test_mdl_of_random_labels(rng, share):
    g = rng.random(1500) < share
    code = mdl(rng.normal(size=(1500, 40)), groups=g)
    assert code.compression == pytest.approx(1, abs=0.03)
    assert code.prior_bits == pytest.approx(
        1500 * entropy([g.mean(), 1 - g.mean()], base=2), rel=0.02
    )


@pytest.mark.slow
def test_repeated_rows_and_authors_stay_on_one_side(rng, only):
    only("leakage", "geometry", probes=["rbf_kernel"], with_mdl=True)
    x, g = rng.normal(size=(300, 20)), rng.integers(2, size=300)
    repeated = found(audit(np.tile(x, (4, 1)), np.tile(g, 4))).after
    assert repeated.leakage.balanced_accuracy < 0.66 and repeated.mdl.compression < 1.05
    alike = np.tile(x, (4, 1)) + 0.01 * rng.normal(size=(1200, 20))
    unmarked = audit(alike, np.tile(g, 4))
    assert found(unmarked).after.leakage.balanced_accuracy > 0.9
    assert any("near copies" in note and "--split-by" in note for note in unmarked.notes)
    by_author = audit(alike, np.tile(g, 4), split_by=np.tile(np.arange(300), 4))
    assert found(by_author).after.leakage.balanced_accuracy < 0.66
    assert not any("near copies" in note for note in by_author.notes)
    units = linked(rng.integers(400, size=300), rng.integers(400, size=300))
    held = hold_out(g, 0.3, rng, units)
    assert not set(units[held]) & set(units[~held]) and 0.2 < held.mean() < 0.4


@pytest.mark.slow
def test_intersections_and_the_label_are_audited(rng, only):
    only("leakage", probes=["linear", "quadratic"])
    a, b = rng.integers(2, size=(2, 900))
    report = audit(rng.normal(size=(900, 3)) + 4 * (a ^ b)[:, None], {"a": a, "b": b}, labels=a)
    probes = report.attributes["b"].after.leakage.probes
    assert (
        probes["linear"].balanced_accuracy < 0.6
        and probes["within_labels"].balanced_accuracy > 0.95
    )
    assert report.intersections["a × b"].after.leakage.balanced_accuracy > 0.45
    assert report.attributes["a"].label_leakage == 1 and report.attributes["b"].label_leakage < 0.6


def test_odd_groups(rng, only):
    only("leakage", probes=["linear"])
    groups = ["F", "f", " f ", "f", "m", "m", None, np.nan, pd.NA, ""] * 30 + ["alone"]
    report = audit(rng.normal(size=(301, 3)), groups)
    assert found(report).groups == {"alone": 1, "f": 120, "m": 60}
    assert found(report).unknown_rows == 120 and found(report).too_small == ["alone"]
    assert any("read as one value" in note for note in report.notes)
    features = datasets.Features({"g": datasets.ClassLabel(names=["f", "m"])})
    column = datasets.Dataset.from_dict({"g": [0, 1, -1]}, features)["g"]
    named = found(audit(None, column, predictions=[0, 1, 1]))
    assert named.groups == {"f": 1, "m": 1} and named.unknown_rows == 1


@pytest.mark.slow
def test_continuous_attribute_and_regression(rng, only):
    only("leakage", "task_score", probes=["linear"])
    x = rng.normal(size=(900, 4))
    report = audit(x, 40 + 9 * x[:, 0], labels=x[:, 1], continuous=True, regression=True)
    assert found(report).after.leakage.r2 > 0.8 and found(report).after.leakage.chance == 0.25
    assert report.usefulness.task_metric == "r2" and report.usefulness.task_after.value > 0.99


@pytest.mark.slow
def test_collapsed_vectors_and_constant_predictions_are_not_praised(blobs, only):
    only("skill", "geometry")
    x, groups, labels = (part[:400] for part in blobs)
    report = audit(np.ones_like(x), groups, labels, original=x)
    assert "always gives the same answer" in str(report)
    assert report.usefulness.effective_rank_after == 0 and report.usefulness.neighbours_kept < 0.2


def test_subsampling_is_stated(blobs, only, monkeypatch):
    only("leakage", probes=["rbf_kernel"])
    monkeypatch.setitem(PROBES, "rbf_kernel", replace(PROBES["rbf_kernel"], most_rows=200))
    monkeypatch.setattr(rows, "MAX_TEST_ROWS", 100)
    report = audit(blobs[0][:600], blobs[1][:600])
    assert "The rbf kernel probe trains on a subsample of 200 rows." in report.notes
    assert found(report).after.leakage.test_rows == 100


def test_geometry_against_scikit_learn(rng):
    before = rng.normal(size=(200, 6))
    after, codes, shares = before + rng.normal(size=(200, 6)) / 2, np.arange(200) % 2, []
    for j in (0, 1):
        old, new = (
            NearestNeighbors(n_neighbors=10, metric="cosine")
            .fit((x - x.mean(0))[codes == j])
            .kneighbors()[1]
            for x in (before, after)
        )
        shares += [len(set(a) & set(b)) / 10 for a, b in zip(old, new, strict=True)]
    assert geometry.neighbours_kept(before, after, codes) == pytest.approx(np.mean(shares))
    assert geometry.effective_rank(np.vstack([np.eye(5, 9), -np.eye(5, 9)])) == pytest.approx(5)


def test_mismatched_input_is_named(rng):
    x, g = rng.normal(size=(50, 2)), pd.Series([0, 1] * 25)
    with pytest.raises(InputError, match="groups and labels have different pandas indexes"):
        audit(x, g, labels=g[::-1])
    with pytest.raises(InputError, match="X has 50 rows, groups has 49"):
        audit(x, g[:49])
    with pytest.raises(InputError, match="too few"):
        audit(x[:4], g[:4])


NAMES = ["<script>document.title='run'</script>", "$\\oops{$", "=1+1", "_a|b\nc"]


@pytest.fixture(scope="module")
def full_report(blobs):
    x, _, labels = (part[:200] for part in blobs)
    groups = pd.Series(np.resize(NAMES, 200), name="<b>$\\x$")
    report = audit(x[:, 3:], groups, labels, original=x, setup={"method": "<i>mine"})
    report.history = {"loss": [3.0, 2.0]}
    return report


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
@pytest.mark.slow
def test_page_in_a_browser(full_report, tmp_path):
    page = tmp_path / "report.html"
    full_report.save_html(page)
    # The page forbids scripts. Lifting that lets this one count pictures, and would let names run.
    html = page.read_text().replace("default-src 'none'", "script-src 'unsafe-inline'")
    script = """<script>onload = () => { document.body.innerText = [
        document.title, document.body.textContent,
        'pictures', [...document.querySelectorAll('svg')].filter(i => i.childElementCount).length,
        'requests', performance.getEntriesByType('resource').length].join(' ') }</script>"""
    page.write_text(html + script)
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run "
        "--disable-background-networking --disable-component-update --disable-sync"
    )
    root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [
        "chromium",
        *flags.split(),
        *root,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
    ]
    shown = subprocess.run(
        [*command, page.as_uri()], capture_output=True, text=True, timeout=90
    ).stdout
    assert "pictures 4 requests 0" in shown and re.search("<title>[^<]*&lt;b&gt;", shown)
    assert "&lt;script&gt;document.title" in shown and "&lt;i&gt;mine" in shown
    assert shown.index("Next:") < shown.index("as a whole") < shown.index("cannot show")
