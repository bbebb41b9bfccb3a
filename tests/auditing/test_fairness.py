import evaluate
import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given, settings
from hypothesis import strategies as st

from farm_hf import InputError, audit, demographic_parity, mdl, metric_path, tpr_gap


@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 1000), groups=st.integers(2, 4), classes=st.integers(2, 4))
def test_gaps_equal_fairlearn(seed, groups, classes):
    rng = np.random.default_rng(seed)
    g, y = rng.choice(list("wxyz")[:groups], 400), rng.integers(classes, size=400)
    p = np.where(rng.random(400) < 0.6, y, rng.integers(classes, size=400))
    ours = audit(None, g, y, p).attributes["groups"].after.fairness
    kinds = {
        "selection_rate": fairlearn.selection_rate,
        "tpr": fairlearn.true_positive_rate,
        "fpr": fairlearn.false_positive_rate,
    }
    frames = [
        fairlearn.MetricFrame(metrics=kinds, y_true=y == c, y_pred=p == c, sensitive_features=g)
        for c in range(classes)
    ]
    for rates, frame in zip(ours.by_class.values(), frames, strict=True):
        for kind in kinds:
            assert getattr(rates, kind) == pytest.approx(frame.by_group[kind].to_dict())
        assert rates.selection_ratio == pytest.approx(frame.ratio()["selection_rate"])
    differences = pd.DataFrame([frame.difference() for frame in frames])
    assert ours.gaps["demographic_parity"].value == pytest.approx(differences.selection_rate.sum())
    assert ours.gaps["demographic_parity_difference"].value == pytest.approx(
        differences.selection_rate.max()
    )
    assert ours.gaps["tpr_gap_rms"].value == pytest.approx((differences.tpr**2).mean() ** 0.5)


def test_intervals_have_the_binomial_width_and_changes_are_paired():
    rng = np.random.default_rng(0)
    g = np.arange(4000) % 2
    before = (rng.random(4000) < 0.3 + 0.3 * g).astype(int)
    after = before | ((g == 0) & (rng.random(4000) < 0.02))
    found = audit(None, g, predictions=after, original_predictions=before).attributes["groups"]
    low, high = found.before.fairness.gaps["demographic_parity_difference"].interval
    assert high - low == pytest.approx(2 * 1.96 * ((0.21 + 0.24) / 2000) ** 0.5, rel=0.15)
    change = found.change["demographic_parity_difference"].interval
    assert change[1] < 0 and change[1] - change[0] < (high - low) / 3


def test_an_undefined_cell_is_named_and_left_out():
    found = tpr_gap([0, 0, 1, 0, 0], [0, 1, 1, 0, 0], groups=list("xxxyy"))
    assert found["undefined"] == [["1", "y"]] and found["gap_by_class"] == {"0": 0.5, "1": None}
    assert found["gap_rms"] == 0.5


def test_refusals():
    with pytest.raises(InputError, match="one group only"):
        demographic_parity([0, 1], groups=["x", "x"])
    with pytest.raises(InputError, match=r"scores such as 0\.2"):
        demographic_parity([0.2, 0.9], groups=["x", "y"])
    with pytest.raises(InputError, match="no class in common"):
        tpr_gap(["no", "yes"], [0, 1], groups=["x", "y"])


@pytest.fixture(scope="module")
def parity():
    return evaluate.load(metric_path("demographic_parity"))


@pytest.mark.parametrize(
    "predictions", [list("aabb"), [0, 0, 2, 2], np.array([True, True, False, False])]
)
@pytest.mark.parametrize(
    "groups", [list("xxyy"), ["01", "01", "1", "1"], [1, 1, 1.5, 1.5], [7, 7, "y", "y"]]
)
def test_evaluate_keeps_classes_and_groups_apart(parity, predictions, groups):
    result = parity.compute(predictions=predictions, references=predictions, groups=groups)
    assert result["demographic_parity"] == 2.0


def test_evaluate_unknown_groups_and_scores(parity):
    result = parity.compute(
        predictions=[0, 1, 0, 0, 1, 1], groups=["x", "y", None, np.nan, pd.NA, ""]
    )
    assert result["unknown_rows"] == 4 and result["selection_rate"]["1"] == {"x": 0, "y": 1}
    with pytest.raises(InputError, match="scores"):
        parity.compute(predictions=[0, 0.9], groups=["x", "y"])


def test_two_jobs_at_once():
    first, second = (evaluate.load(metric_path("tpr_gap")) for _ in range(2))
    first.add_batch(predictions=[0, 1], references=[0, 1], groups=["x", "x"])
    second.add_batch(predictions=[1, 0], references=[1, 1], groups=["x", "y"])
    for label in (0, 1):
        first.add(prediction=label, reference=label, groups="y")
    assert (first.compute()["gap_rms"], second.compute()["gap_rms"]) == (0, 1)


def test_mdl_module_equals_the_function(blobs):
    x, groups = blobs[0][:200], blobs[1][:200]
    result = evaluate.load(metric_path("mdl")).compute(embeddings=x, groups=groups)
    assert result["mdl"] == pytest.approx(mdl(x, groups=groups).bits)


def test_metrics_load_offline_with_an_empty_cache(python, tmp_path):
    code = (
        "import sys; sys.modules['transformers'] = None\n"  # slow to load, and not needed
        "import evaluate, farm_hf; del sys.modules['transformers']\n"
        "metric = evaluate.load(farm_hf.metric_path('tpr_gap'))\n"
        "print(metric.compute(predictions=[1, 0], references=[1, 1], groups=['x', 'y'])['gap_rms'])"
    )
    assert (
        python(
            "-c", code, HF_HOME=str(tmp_path), HF_HUB_OFFLINE="1", HF_EVALUATE_OFFLINE="1"
        ).strip()
        == "1.0"
    )
