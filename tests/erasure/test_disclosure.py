"""A saved eraser holds no single row, and no loader gives its encoder's vectors by mistake."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, pipeline

from farm_hf import FaRMEraser, InputError

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
METHODS = ["linear", "weave", "codebook"]


def fit(method, x, groups, **given):
    return FaRMEraser(method, epochs=3, random_state=0).fit(x, groups, **given)


def with_outliers(x):
    x[0] *= 1e3
    x[1] *= 30
    return x


def with_copies(x):
    x[:60] = 1.5 * x[0] + 1e-6 * x[60:120]
    return x


@pytest.mark.parametrize("change", [np.asarray, with_outliers, with_copies])
def test_every_code_is_a_mean_of_many_distinct_rows(change):
    rng = np.random.default_rng(0)
    x = change(rng.lognormal(size=(4000, 12)).astype("f"))
    eraser = fit("codebook", x, rng.integers(2, size=4000))
    codes = eraser.transform_codes(x)
    assert len(eraser.codebook_) > 20
    for code, vector in enumerate(eraser.codebook_):
        members = np.unique(x[codes == code].round(3), axis=0)
        assert len(members) >= 20 and np.linalg.norm(x - vector, axis=1).min() > 0.5
        assert (abs(vector) <= 2 * np.sort(members, 0)[-5]).all()


def legibility(eraser, row, folder):
    """The largest cosine between `row` and a saved vector."""
    eraser.save_pretrained(folder)
    saved = [np.atleast_2d(each) for each in load_file(folder / "model.safetensors").values()]
    if hasattr(eraser, "matrix_"):
        saved.append(np.eye(len(row)) - eraser.matrix_)
    tables = [table for each in saved for table in (each, each.T) if table.shape[1] == len(row)]
    vectors = np.vstack(tables)
    lengths = np.linalg.norm(vectors, axis=1).clip(1e-12)
    return (abs(vectors @ row) / lengths).max() / np.linalg.norm(row)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", ["outlier", "copies", "group of one", "label of one", "quantity"])
def test_no_saved_vector_points_at_one_row(method, case, tmp_path):
    rng = np.random.default_rng(0)
    x, (groups, labels) = rng.normal(size=(1200, 100)).astype("f"), rng.integers(2, size=(2, 1200))
    x[:, 0] += 2 * groups - 1
    x[0, 0] = 0
    if case == "outlier":
        x[0] *= 1e4
    elif case == "copies":
        x[:60] = x[0]
    elif case == "group of one":
        groups[0] = 2
    elif case == "label of one":
        labels[0] = 2
    else:
        labels = np.r_[1e6, rng.random(1199)]
    assert legibility(fit(method, x, groups, keep=labels), x[0], tmp_path) < 0.6


def test_one_pair_of_twins_does_not_choose_the_direction(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 100))
    twins = x + np.eye(100)[0] + 0.01 * rng.normal(size=x.shape)
    twins[0] = 100 * x[0]
    assert legibility(FaRMEraser("twins").fit(x, twins=twins), x[0], tmp_path) < 0.6


def test_a_rare_group_that_lies_far_out_is_still_erased():
    x, groups = np.random.default_rng(0).normal(size=(1000, 8)), np.arange(1000) < 10
    x[groups, 0] += 100
    for method in ("linear", "weave"):
        erased = fit(method, x, groups).transform(x)
        assert np.linalg.norm(erased[groups].mean(0) - erased[~groups].mean(0)) < 10


@pytest.mark.parametrize(
    ("method", "rows", "in_group"),
    [
        *((method, 12, 6) for method in [*METHODS, "paper"]),
        ("linear", 200, 2),
        ("codebook", 30, 15),
    ],
)
def test_an_eraser_of_too_few_rows_works_but_is_not_saved(method, rows, in_group, tmp_path):
    x = np.tile(np.random.default_rng(0).normal(size=(rows, 6)), (5, 1))
    eraser = fit(method, x, np.tile(np.arange(rows) < in_group, 5))
    assert not np.allclose(eraser.transform(x), x)
    with pytest.raises(InputError, match="give them away"):
        eraser.save_pretrained(tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_a_model_that_is_saved_again_erases_or_does_not_load(encoder_dir, sentences, tmp_path):
    source = SentenceTransformer(str(encoder_dir), prompts={"query": "the "}, device="cpu")
    texts, (first, again) = sentences.text[:100].tolist(), (str(tmp_path / name) for name in "ab")
    eraser = fit("weave", source.encode(texts), sentences.gender[:100])
    eraser.with_encoder(source).save(first)
    SentenceTransformer(first).save_pretrained(again)
    for folder in (first, again):
        loaded = SentenceTransformer(folder)
        assert loaded.max_seq_length == source.max_seq_length
        for use in ("encode", "encode_query", "encode_document"):
            expected = eraser.transform(getattr(source, use)(texts[:5]))
            np.testing.assert_allclose(getattr(loaded, use)(texts[:5]), expected, atol=1e-4)
        with pytest.raises((ValueError, OSError, TypeError)):
            pipeline("feature-extraction", folder, device="cpu")("she was good")
    with pytest.raises((ValueError, OSError)):
        AutoModel.from_pretrained(again)
