import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import chi2_contingency
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

from farm_hf import AuditReport, FaRMEraser, FaRMWarning, InputError
from farm_hf.erasure.methods.codebook.balance import Balance

pytestmark = pytest.mark.filterwarnings("ignore:Too few rows", "ignore:.* of these vectors")
FIT, NEW = slice(3000), slice(3000, None)


def best_table(codes, groups):
    return pd.crosstab(codes, groups, normalize="columns").max(axis=1).sum() / len(set(groups))


def codebook(**options):
    return FaRMEraser("codebook", **{"codes": 12, "random_state": 0} | options)


@pytest.fixture(scope="module")
def rows():
    """Each attribute shows only in a spread, which a linear eraser leaves."""
    rng = np.random.default_rng(0)
    x, a, b = rng.normal(size=(9000, 8)), rng.integers(2, size=9000), rng.integers(3, size=9000)
    x[:, 0] *= 0.3 + 2 * a
    x[:, 1] *= 0.3 + b
    x[:, 2] *= 2
    return x.astype("f"), a, b


def test_every_attribute_is_balanced_on_new_rows_although_some_groups_are_unknown(rows):
    x, a, b = rows
    given = {"a": np.where(np.arange(3000) % 3, a[FIT], None), "b": b[FIT]}
    ours, plain = (
        codebook(method_options=options).fit(x[FIT], sensitive_features=given)
        for options in ({}, {"balance": 0})
    )
    for groups, chance in ((a, 1 / 2), (b, 1 / 3)):
        assert best_table(ours.transform_codes(x[NEW]), groups[NEW]) < chance + 0.06
        assert best_table(plain.transform_codes(x[NEW]), groups[NEW]) > chance + 0.1
    assert np.corrcoef(ours.transform(x[NEW])[:, 2], x[NEW, 2])[0, 1] > 0.8


def test_a_kept_label_survives_and_is_balanced_within_itself(rows):
    x, a, _ = rows
    labels = a ^ (np.random.default_rng(1).random(9000) < 0.2)
    x = np.column_stack([x, 0.2 * labels + 0.03 * x[::-1, 3]])
    keep = np.where(np.arange(3000) % 5, labels[FIT], None)
    with pytest.warns(FaRMWarning, match="no label to keep"):
        eraser = codebook().fit(x[FIT], a[FIT], keep=keep)
    model = LogisticRegression(C=1e3, max_iter=500).fit(eraser.transform(x[FIT]), labels[FIT])
    assert model.score(eraser.transform(x[NEW]), labels[NEW]) > 0.97
    codes = eraser.transform_codes(x[NEW])
    for label in (0, 1):
        inside = labels[NEW] == label
        assert best_table(codes[inside], a[NEW][inside]) < 0.58


def test_the_balancing_term_is_pearsons_statistic():
    rng = np.random.default_rng(0)
    groups, codes = np.arange(600) % 3, rng.integers(5, size=600)
    memberships, assigned = torch.eye(3)[groups], torch.eye(5)[codes]
    balance = Balance.of(memberships, torch.zeros(600, dtype=torch.long), torch.ones(600), 0)
    expected = chi2_contingency(pd.crosstab(codes, groups)).statistic / 600
    assert float(balance.distance(assigned, 1)) == pytest.approx(expected, rel=0.01)


def test_rows_become_the_mean_of_their_code_whatever_their_batch(rows, tmp_path):
    x, a, _ = (each[FIT] for each in rows)
    eraser = codebook(epochs=5).fit(x + 3, a)
    codes, erased = eraser.transform_codes(x + 3), eraser.transform(x + 3)
    np.testing.assert_array_equal(erased, eraser.codebook_[codes])
    np.testing.assert_array_equal(eraser.transform(x[:1] + 3), erased[:1])
    np.testing.assert_allclose(
        eraser.codebook_, pd.DataFrame(x + 3).groupby(codes).mean(), atol=0.01
    )
    eraser.save_pretrained(tmp_path / "saved")
    loaded = FaRMEraser.from_pretrained(tmp_path / "saved")
    np.testing.assert_array_equal(loaded.transform_codes(x + 3), codes)
    assert loaded.codes == 12


def test_what_cannot_work_is_named(rows):
    x, a, _ = (each[:400] for each in rows)
    for codes in (1, 2.5, 5000):
        with pytest.raises(InputError, match="codes is"):
            codebook(codes=codes).fit(x, a)
    with pytest.raises(InputError, match="balance is -1"):
        codebook(method_options={"balance": -1}).fit(x, a)
    with pytest.warns(FaRMWarning, match="Column 0 lies far"):
        codebook(epochs=1).fit(x + 1.7e9 * np.eye(8)[0], a)
    with pytest.raises(InputError, match="no codes"):
        FaRMEraser("linear").fit(x, a).transform_codes(x)
    with pytest.warns(FaRMWarning, match="cannot keep 4 labels"):
        codebook(codes=2, epochs=1).fit(x, a, keep=np.arange(400) % 4)


def test_from_text_to_shards_and_onnx(cli, encoder_dir, sentences, tmp_path):
    from onnxruntime import InferenceSession

    data, saved, texts = tmp_path / "in" / "a.csv", tmp_path / "saved", sentences.text.tolist()
    data.parent.mkdir()
    sentences.to_csv(data, index=False)
    job = ["--text", "text", "--protected", "gender", "--model", encoder_dir, "--output", saved]
    code, printed = cli("erase", data, *job, "--method", "codebook", "--codes", 4)
    assert code == 0 and "--strength" not in printed, printed
    assert AuditReport.load(saved / "report.json").attributes["gender"].after.bound
    eraser = FaRMEraser.from_pretrained(saved)
    codes = eraser.transform_codes(SentenceTransformer(str(encoder_dir)).encode(texts))

    whole = SentenceTransformer(str(saved), trust_remote_code=True)
    np.testing.assert_allclose(whole.encode(texts), eraser.codebook_[codes], atol=1e-6)
    assert not type(whole[-2]).__module__.startswith("farm_hf")
    assert "trust_remote_code=True" in (saved / "README.md").read_text()

    options = ["--text", "text", "--model", saved, "--code-column", "code"]
    assert cli("apply", data.parent, *options, "--output", tmp_path / "out")[0] == 0
    (shard,) = (tmp_path / "out").glob("a.*")
    assert pd.read_csv(shard).code.tolist() == codes.tolist()

    assert cli("export", saved, "--output", tmp_path / "whole.onnx", "--with-encoder")[0] == 0
    assert cli("export", saved, "--output", tmp_path / "head.onnx")[0] == 0
    vectors = np.random.default_rng(0).normal(size=(50, eraser.n_features_in_)).astype("f")
    erased, numbers = InferenceSession(tmp_path / "head.onnx").run(None, {"vectors": vectors})
    np.testing.assert_array_equal(numbers, eraser.transform_codes(vectors))
    np.testing.assert_array_equal(erased, eraser.codebook_[numbers])

    # A loader that lacks the codebook's layer fails.
    (saved / "modeling_farm.py").unlink()
    with pytest.raises((ValueError, ImportError, OSError)):
        SentenceTransformer(str(saved))
    config = json.loads((saved / "config.json").read_text())
    config["layers"].pop(1)
    (saved / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="other layers"):
        FaRMEraser.from_pretrained(saved)


def test_apply_adds_the_codes_of_vectors(cli, rows, tmp_path):
    x, a, _ = (each[:300] for each in rows)
    pd.DataFrame({"vector": list(x)}).to_parquet(data := tmp_path / "in.parquet")
    options = ["--code-column", "code", "--output", tmp_path / "out.parquet"]
    FaRMEraser("linear").fit(x, a).save_pretrained(tmp_path / "linear")
    code, printed = cli("apply", data, "--model", tmp_path / "linear", *options)
    assert code == 2 and "no codebook" in printed
    (eraser := codebook(epochs=2).fit(x, a)).save_pretrained(tmp_path / "saved")
    assert cli("apply", data, "--model", tmp_path / "saved", *options)[0] == 0
    written = pd.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_array_equal(np.stack(written.vector), eraser.codebook_[written.code])
    np.testing.assert_array_equal(written.code, eraser.transform_codes(x))
