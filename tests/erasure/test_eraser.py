import json
import warnings

import datasets
import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from accelerate import PartialState
from safetensors.torch import load_file, save_file
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch.nn.functional import one_hot
from transformers import AutoModel

from benchmarks import plain
from farm_hf import FaRMDebiasingHead, FaRMEraser, FaRMWarning, InputError, compare
from farm_hf.auditing.probes.features import unit_rows
from farm_hf.auditing.statistics.geometry import neighbours_kept
from farm_hf.erasure.compare import standard_erasers

pytestmark = pytest.mark.filterwarnings(
    "ignore:Too few rows",
    "ignore:Most of these vectors",
    "ignore:.* has no setting",
    "ignore:.*is erasing y",
)
VARIANTS = [{}, {"method": "linear"}, {"method": "paper"}, {"method": "codebook"}]


def short(**options):
    return FaRMEraser(**{"epochs": 2, "random_state": 0} | options)


def readable(x, y, model=HistGradientBoostingClassifier):
    """What a probe of a kind that the audit does not use can find."""
    return cross_val_score(model(max_iter=40, max_depth=3), x, y, cv=3).mean()


def by_sampling(eraser):
    reason = "weights decide how often a row is drawn, as in scikit-learn's own SGD"
    return (
        {}
        if eraser.method == "linear"
        else {"check_sample_weight_equivalence_on_dense_data": reason}
    )


@parametrize_with_checks(
    [short(**options) for options in VARIANTS], expected_failed_checks=by_sampling
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_default_hides_the_groups_and_keeps_more_than_the_paper(blobs):
    x, groups, labels = blobs
    new, codes = slice(1000, None), (groups[1000:] == "b").astype(int)
    ours, paper = (
        FaRMEraser(method, random_state=0).fit(x[:1000], groups[:1000]).transform(x[new])
        for method in ("weave", "paper")
    )
    assert readable(x[new], codes) > 0.97
    assert readable(ours, codes) < 0.62 and readable(paper, codes) < 0.8
    assert cross_val_score(LogisticRegression(), ours, labels[new]).mean() > 0.93
    assert neighbours_kept(x[new], ours, codes) > max(0.55, neighbours_kept(x[new], paper, codes))


@pytest.mark.slow
def test_an_attribute_that_shows_only_in_the_spread_is_erased(blobs):
    x, groups, _ = blobs
    x = x[:, 1:]
    eraser = FaRMEraser(batch_size=256, random_state=0).fit(x[:1000], groups[:1000])
    erased = eraser.transform(x[1000:])
    assert readable(erased, groups[1000:]) - 0.5 < (readable(x[1000:], groups[1000:]) - 0.5) / 2


@pytest.mark.parametrize(
    "options", [{"batch_size": 256}, {"method": "paper", "batch_size": 128, "epochs": 40}]
)
@pytest.mark.slow
def test_continuous_attribute(blobs, options):
    x = blobs[0][:, 3:]
    age = 40 + 10 * x[:, 0]
    eraser = FaRMEraser(continuous=True, random_state=0, **options).fit(x[:1000], age[:1000])
    assert readable(x[1000:], age[1000:], HistGradientBoostingRegressor) > 0.9
    assert readable(eraser.transform(x[1000:]), age[1000:], HistGradientBoostingRegressor) < 0.3
    with pytest.raises(InputError, match=r"1,000 distinct values; the limit is 100.*continuous"):
        short().fit(x[:1000], age[:1000])


def test_paper_method_takes_the_published_steps(blobs):
    """From the same start, three full-batch epochs give what SGD on the plain formula gives."""
    x, groups = blobs[0][:200], blobs[1][:200]
    network = short(method="paper", epochs=1, learning_rate=1e-30).fit(x, groups).head_.layers
    assert [type(layer).__name__ for layer in network] == ["Linear", "ReLU"] * 3 + [
        "Linear",
        "LayerNorm",
    ]
    optimiser = torch.optim.SGD(network.parameters(), 0.001, momentum=0.9, weight_decay=0.0005)
    for _ in range(3):
        z = network(torch.tensor(x))
        optimiser.zero_grad()
        (
            -plain.rate(z) - plain.group_rate(z, one_hot(torch.tensor(groups == "b").long()))
        ).backward()
        optimiser.step()
    expected = network(torch.tensor(x)).detach()
    np.testing.assert_allclose(
        short(method="paper", epochs=3).fit_transform(x, sensitive_features=groups),
        expected,
        atol=1e-3,
    )


def test_strength_zero_is_a_matrix_that_equalises_the_means(blobs):
    x, groups, _ = blobs
    eraser = FaRMEraser(strength=0).fit(x, groups)
    erased = eraser.transform(x)
    np.testing.assert_allclose(erased, x @ eraser.matrix_, atol=1e-5)
    np.testing.assert_allclose(
        erased[groups == "a"].mean(0), erased[groups == "b"].mean(0), atol=1e-4
    )
    assert np.linalg.matrix_rank(eraser.matrix_, tol=1e-4) == 11
    np.testing.assert_array_equal(FaRMEraser("linear").fit(x, groups).matrix_, eraser.matrix_)
    with pytest.warns(FaRMWarning, match="linear method has no setting 'epochs'"):
        FaRMEraser(strength=0, epochs=5).fit(x, groups)
    assert not hasattr(short().fit(x, groups), "matrix_")


@pytest.mark.parametrize("options", VARIANTS)
def test_every_container_and_seed_gives_the_same_result(blobs, options, tmp_path):
    x, groups = blobs[0][:300], blobs[1][:300]
    expected = short(**options).fit_transform(x, sensitive_features=groups)
    np.save(tmp_path / "x.npy", x)
    table = datasets.Dataset.from_dict({"vector": x, "group": groups}).class_encode_column("group")
    for vectors, attribute in (
        (torch.tensor(x, requires_grad=True), torch.tensor(groups == "b")),
        (pd.DataFrame(x), pd.Series(groups, dtype="category")),
        (np.load(tmp_path / "x.npy", mmap_mode="r"), list(groups)),
        (table["vector"], table["group"]),
    ):
        np.testing.assert_allclose(
            short(**options).fit_transform(vectors, sensitive_features=attribute),
            expected,
            atol=1e-6,
        )
    if options != {"method": "linear"}:
        assert not np.allclose(
            short(**options, random_state=1).fit_transform(x, sensitive_features=groups), expected
        )


@pytest.mark.parametrize("options", VARIANTS)
@pytest.mark.slow
def test_several_attributes_some_unknown(blobs, options):
    x, groups, labels = blobs
    table = pd.DataFrame({"group": np.where(np.arange(len(x)) % 3, groups, None), "other": labels})
    erased = (
        FaRMEraser(random_state=0, batch_size=128, epochs=40, **options)
        .fit(x[:700], sensitive_features=table[:700])
        .transform(x[700:])
    )
    for attribute in (groups, labels):
        assert cross_val_score(LogisticRegression(), erased, attribute[700:]).mean() < 0.7


def test_pipeline_routes_the_attribute_and_never_erases_the_label_silently(blobs):
    x, groups, labels = blobs
    pipeline = make_pipeline(short(), LogisticRegression())
    with warnings.catch_warnings():
        warnings.simplefilter("error", FaRMWarning)
        assert pipeline.fit(x, labels, farmeraser__sensitive_features=groups).score(x, labels) > 0.9
        with sklearn.config_context(enable_metadata_routing=True):
            assert (
                cross_val_score(
                    pipeline, x, labels, params={"sensitive_features": groups}, cv=2
                ).mean()
                > 0.9
            )
    with pytest.warns(FaRMWarning, match="task label"):
        pipeline.fit(x, labels)


def test_unit_rows_stay_unit_and_independent(blobs):
    x = unit_rows(blobs[0])
    eraser = short().fit(x, blobs[1])
    erased = eraser.transform(x, out=np.empty_like(x))
    np.testing.assert_allclose(np.linalg.norm(erased, axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(eraser.transform(x[5:6]), erased[5:6], atol=1e-6)


def test_warnings_for_foreign_vectors_and_few_rows(blobs):
    x, groups, _ = blobs
    with warnings.catch_warnings():
        warnings.simplefilter("error", FaRMWarning)
        eraser = short().fit(x[:1000], groups[:1000])
        eraser.transform(x[1000:])
    for foreign in (
        x + 3,
        x / 10,
        np.vstack([x[:600], 10 * x, 10 * x]),
        np.vstack([x, 10 * x[:1200]]),
    ):
        with pytest.warns(FaRMWarning, match="far from the rows"):
            eraser.transform(foreign)
    with pytest.warns(FaRMWarning, match="Too few rows"):
        few = short().fit(x[:40], groups[:40])
    assert "Too few rows" in few.head_.model_card and "Too few rows" not in eraser.head_.model_card


def test_bad_input_is_named(blobs):
    x, groups = blobs[0][:100].copy(), blobs[1][:100]
    for attribute, message in (
        (groups[:99], "100 rows.*99 rows"),
        (["a"] * 100, "one group"),
        ([None] * 100, "No row"),
    ):
        with pytest.raises(InputError, match=message):
            short().fit(x, attribute)
    with pytest.raises(InputError, match="strength is 9"):
        short(strength=9).fit(x, groups)
    x[42, 3] = np.nan
    with pytest.raises(InputError, match="Row 42"):
        short().fit(x, groups)


def test_fit_leaves_the_process_alone(blobs):
    random_state, accelerate_state = torch.get_rng_state(), dict(PartialState._shared_state)
    expected = short().fit_transform(blobs[0], sensitive_features=blobs[1])
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        np.testing.assert_array_equal(
            short().fit_transform(blobs[0], sensitive_features=blobs[1]), expected
        )
    assert torch.equal(torch.get_rng_state(), random_state)
    assert PartialState._shared_state == accelerate_state


@pytest.mark.parametrize("options", VARIANTS)
def test_save_and_load(blobs, options, tmp_path):
    x, groups, _ = blobs
    eraser = short(**options).fit(x, groups)
    eraser.save_pretrained(tmp_path)
    loaded = FaRMEraser.from_pretrained(tmp_path)
    assert loaded.get_params() == eraser.get_params() and loaded.history_ == eraser.history_
    np.testing.assert_array_equal(loaded.transform(x), eraser.transform(x))
    head = AutoModel.from_pretrained(tmp_path)
    assert isinstance(head, FaRMDebiasingHead)
    np.testing.assert_allclose(head(torch.tensor(x)).detach(), eraser.transform(x), atol=1e-4)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors", ".py", ".md"}

    config = json.loads((tmp_path / "config.json").read_text())
    assert {"farm_format_version", "head_type", "encoder", "pooling", "normalized"} <= set(config)
    (tmp_path / "config.json").write_text(json.dumps(config | {"farm_format_version": 99}))
    with pytest.raises(ValueError, match="farm_format_version 99"):
        FaRMEraser.from_pretrained(tmp_path)


@pytest.mark.parametrize("scale", [1e20, 1e-25])
def test_extreme_values_give_the_scaled_result(blobs, scale):
    x, groups = blobs[0][:300], blobs[1][:300]
    scaled = short().fit(x * np.float32(scale), groups).transform(x * np.float32(scale))
    np.testing.assert_allclose(scaled / scale, short().fit(x, groups).transform(x), atol=0.02)


@pytest.mark.parametrize(
    ("damage", "file"),
    [
        *((kind, "model.safetensors") for kind in ("cut short", "pointer", "nan")),
        *(
            (kind, "config.json")
            for kind in ("no layers", "one layer less", "no last layer", "no size")
        ),
    ],
)
def test_a_damaged_folder_is_refused_by_its_file(blobs, tmp_path, damage, file):
    short().fit(unit_rows(blobs[0][:200]), blobs[1][:200]).save_pretrained(tmp_path)
    path, config = tmp_path / file, json.loads((tmp_path / "config.json").read_text())
    layers = config.pop("layers")
    if damage == "nan":
        tensors = load_file(path)
        tensors["layers.0.weight"][0, 0] = torch.nan
        save_file(tensors, path, {"format": "pt"})
    elif file == "model.safetensors":
        path.write_bytes(
            path.read_bytes()[:-100]
            if damage == "cut short"
            else b"version 1\noid sha256:ab\nsize 9\n"
        )
    else:
        kept = {
            "one layer less": layers[1:],
            "no last layer": layers[:-1],
            "no size": [{"type": "dense"}],
        }
        path.write_text(json.dumps(config | ({"layers": kept[damage]} if damage in kept else {})))
    with pytest.raises(InputError, match=f"^{file} in "):
        FaRMEraser.from_pretrained(tmp_path)


def test_an_old_model_stays_whole(blobs, tmp_path, monkeypatch):
    folder = tmp_path / "model"
    short().fit(blobs[0], blobs[1]).save_pretrained(folder)
    (folder / "mine.txt").write_text("mine")
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    other = short(method="paper").fit(blobs[0], blobs[1])
    with pytest.raises(InputError, match="overwrite"):
        other.save_pretrained(folder)

    def interrupt(head, staged):
        (staged / "config.json").write_text("{")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FaRMDebiasingHead, "save_pretrained", interrupt)
        other.save_pretrained(folder, overwrite=True)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
    assert list(tmp_path.iterdir()) == [folder]
    other.save_pretrained(folder, overwrite=True)
    assert FaRMEraser.from_pretrained(folder).method == "paper" and (folder / "mine.txt").exists()


def test_compare_takes_any_transformer(blobs, tmp_path, quick):
    from fairlearn.preprocessing import CorrelationRemover
    from sklearn.decomposition import PCA

    x, groups, labels = (part[:400] for part in blobs)
    ours = FaRMEraser(strength=0)
    erasers = {
        "ours": ours,
        "chain": make_pipeline(PCA(6), ours),
        "theirs": CorrelationRemover(sensitive_feature_ids=[3]),
    }
    result = compare(erasers, x, groups, labels)
    table = result.table.set_index("method")
    assert list(table.index) == ["original", *erasers] and not hasattr(ours, "head_")
    assert (
        table.neighbours_kept["original"]
        == 1
        > table.neighbours_kept["ours"]
        > table.neighbours_kept["chain"]
    )
    assert table.worst_probe["ours"] < table.worst_probe["original"] - 0.1
    result.save_plot(tmp_path / "curve.png")
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_the_standard_erasers_span_every_method_that_takes_groups():
    erasers = standard_erasers(seed=3).values()
    assert {each.method for each in erasers} == {"weave", "codebook", "paper"}
    assert {each.random_state for each in erasers} == {3} and len(erasers) == 7


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("options", VARIANTS)
def test_gpu_agrees_with_cpu(blobs, options):
    cpu, gpu = (
        short(device=d, **options).fit_transform(blobs[0], sensitive_features=blobs[1])
        for d in ("cpu", "cuda")
    )
    np.testing.assert_allclose(gpu, cpu, atol=0.05)
