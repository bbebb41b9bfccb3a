"""What each loader gives for a saved eraser, and that its card says no more than that."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import AutoModel

from farm_hf import FaRMEraser, FaRMWarning, InputError, audit, audit_search
from farm_hf.cli.files.erasers import encoder_of
from farm_hf.cli.requests import EncoderOptions
from farm_hf.erasure.with_encoder import with_encoder
from farm_hf.hub.cards import CardKind, model_card
from farm_hf.running.encoder import Encoder

from ..conftest import ROOT
from ..local_hub import local_hub
from .conftest import TEXTS

EXACT = EncoderOptions(half_precision=False)

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
PROMPTS = {"query": "the song ", "document": "a book "}


def card(folder):
    return Path(folder, "README.md").read_text("utf-8")


def check_values(folder):
    rows = re.findall(r"^\| (?:not )?erased \| (.*) \|$", card(folder), re.MULTILINE)
    return [np.array(row.split(","), float) for row in rows]


def run_snippet(folder, **given):
    (code,) = re.findall(r"```python\n(.*?)```", card(folder), re.DOTALL)
    exec(code, scope := {"NAME": folder} | given)
    return scope


@pytest.fixture
def report():
    return audit(None, {"gender": list("xxyy"), "age": list("xyxy")}, [0, 1, 0, 1], [0, 1, 0, 0])


@pytest.mark.parametrize("method", ["linear", "weave", "paper"])
@pytest.mark.parametrize("options", [{"prompts": PROMPTS}, {"truncate_dim": 8}])
def test_with_encoder_gives_erased_vectors_before_and_after_saving(
    make_source, fit, method, options
):
    source = make_source(modules.Normalize(), **options)
    eraser, before = fit(source, method), source.encode(TEXTS)
    whole = eraser.with_encoder(source)
    whole.save_pretrained("out")
    loaded = FaRMEraser.from_pretrained("out")
    for use in ("encode_query", "encode_document"):
        expected = eraser.transform(getattr(source, use)(TEXTS))
        for model in (whole, SentenceTransformer("out")):
            np.testing.assert_allclose(getattr(model, use)(TEXTS), expected, atol=2e-4)
    np.testing.assert_allclose(
        loaded.transform(encoder_of(loaded, "out", EXACT)(TEXTS).vectors), expected, atol=1e-5
    )
    assert np.array_equal(source.encode(TEXTS), before) and source[0].save_in_root


def test_an_eraser_of_unit_vectors_gets_unit_vectors(make_source, fit):
    source = make_source()
    eraser = fit(source, normalize_embeddings=True)
    with pytest.warns(FaRMWarning, match="normalised first"):
        whole = eraser.with_encoder(source)
    expected = eraser.transform(source.encode(TEXTS, normalize_embeddings=True))
    np.testing.assert_allclose(whole.encode(TEXTS), expected, atol=1e-5)


def test_an_encoder_in_half_precision(make_source, fit):
    eraser = fit(source := make_source(), "weave")
    expected = eraser.transform(source.encode(TEXTS))
    eraser.with_encoder(source.bfloat16()).save("out")
    np.testing.assert_allclose(SentenceTransformer("out").encode(TEXTS), expected, atol=0.1)
    assert FaRMEraser.from_pretrained("out").head_.dtype == torch.float32


def test_what_cannot_be_joined_is_refused(make_source, fit):
    head = fit(make_source()).head_
    with pytest.raises(InputError, match="needs a SentenceTransformer"):
        with_encoder(head, "a name")
    with pytest.raises(InputError, match=r"width 8.*width 16"):
        with_encoder(head, make_source(truncate_dim=8))
    head.layers.append(torch.nn.Tanh())
    with pytest.raises(InputError, match="Tanh"):
        with_encoder(head, make_source())


def test_a_changed_model_is_not_saved_under_the_erasers_card(make_source, fit):
    whole = fit(make_source()).with_encoder(make_source())
    whole.append(modules.Normalize())
    with pytest.warns(FaRMWarning, match="have changed"):
        whole.save("out", create_model_card=False)
    assert json.loads(Path("out/config.json").read_text())["model_type"] == "bert"


def test_every_card_holds_for_its_folder(make_source, fit, report):
    source = make_source(prompts=PROMPTS)
    eraser = fit(source)
    eraser.head_.config.fit["notes"] = ["Too few <rows>."]
    eraser.with_encoder(source, report=report).save("whole")
    SentenceTransformer("whole").save_pretrained("again")
    FaRMEraser.from_pretrained("whole").save_pretrained("head")

    original = source.encode_document(re.search(r"^> (.*)", card("whole"), re.MULTILINE)[1])
    expected = [eraser.transform(original[None])[0, :5], original[:5]]
    assert abs(expected[0] - expected[1]).max() > 1e-3
    for folder in ("whole", "again", "head"):
        np.testing.assert_allclose(check_values(folder)[:2], expected, atol=1e-5)
        assert "Too few &lt;rows&gt;." in card(folder) and "not been audited" not in card(folder)
    for folder in ("whole", "again"):
        assert "from_pretrained" not in card(folder)
        erased = eraser.transform(source.encode_query(["A question?"]))
        np.testing.assert_allclose(run_snippet(folder)["queries"], erased, atol=1e-5)
    AutoModel.from_pretrained("whole").save_pretrained("bare")
    assert not Path("bare/README.md").exists()
    vector = torch.arange(16).cos()
    erased = run_snippet("head", vectors=vector[None])["erased"][0].detach()
    np.testing.assert_allclose(check_values("head")[2:], [erased[:5], vector[:5]], atol=1e-5)


def test_the_first_releases_folders_give_the_vectors_that_they_gave(make_source, fit, report):
    """It gave every text the default prompt, and kept neither prompts nor audit in its config."""
    source = make_source(prompts=PROMPTS)
    eraser = fit(source)
    eraser.with_encoder(source).save("old")
    config = json.loads(Path("old/config.json").read_text())
    del config["prompts"], config["check"]
    Path("old/config.json").write_text(json.dumps(config))
    report.save_json("old/report.json")
    old = FaRMEraser.from_pretrained("old")
    np.testing.assert_allclose(
        encoder_of(old, "old", EXACT)(TEXTS).vectors, source.encode(TEXTS), atol=1e-6
    )
    old.save_pretrained("head")
    assert ModelCard(card("head")).data.eval_results and "SentenceTransformer" not in card("head")


@pytest.mark.parametrize(
    ("own", "default", "given", "expected"),
    [
        (PROMPTS, None, (None, None), ("the song ", "a book ")),
        (PROMPTS, None, ("", "old "), ("", "old ")),
        ({"passage": "new "}, None, (None, None), ("", "new ")),
        ({"any": "new "}, "any", ("old ", None), ("old ", "new ")),
    ],
)
def test_prompts_are_used_and_saved(make_source, fit, own, default, given, expected):
    make_source(prompts=own, default_prompt_name=default).save("source", create_model_card=False)
    encoder, plain = Encoder("source", "cpu", *given), make_source()
    eraser = fit(encoder.model)
    eraser.head_.config.encoder = "source"
    eraser.with_encoder(encoder.model).save("out")
    (loaded := FaRMEraser.from_pretrained("out")).save_pretrained("head")
    vectors = [plain.encode([prompt + text for text in TEXTS]) for prompt in expected]
    for each in (encoder, encoder_of(loaded, "out", EXACT), encoder_of(loaded, "head", EXACT)):
        found = [each(TEXTS, "query").vectors, each(TEXTS).vectors]
        np.testing.assert_allclose(found, vectors, atol=1e-5)
    served = SentenceTransformer("out")
    found = [served.encode_query(TEXTS), served.encode_document(TEXTS)]
    np.testing.assert_allclose(found, [eraser.transform(x) for x in vectors], atol=1e-5)


def test_another_encoder_or_prompt_is_noticed(make_source, fit):
    fit(make_source()).with_encoder(make_source()).save("out")
    eraser = FaRMEraser.from_pretrained("out")
    with pytest.warns(FaRMWarning, match="fitted with the document prompt ''"):
        encoder_of(eraser, "out", EncoderOptions(document_prompt="old "))
    with pytest.warns(FaRMWarning, match="does not give the vectors"):
        eraser.with_encoder(make_source(modules.Dense(16, 16)))


@pytest.mark.parametrize("name", ["models/mine", "/gone/mine"])
def test_a_path_never_becomes_the_base_model(make_source, fit, name):
    make_source().save("models/mine", create_model_card=False)
    head = fit(make_source()).head_
    head.config.encoder = name
    with_encoder(head, make_source()).save("out")
    shutil.rmtree("models")
    FaRMEraser.from_pretrained("out").save_pretrained("head")
    for folder in ("out", "head"):
        assert ModelCard(card(folder)).data.base_model is None and "/mine" not in card(folder)


CLASSIFIER = CardKind("classifier", "training/templates/classifier.md.jinja")


def test_the_model_index_has_what_the_hub_requires(report):
    facts = {"attributes": ["gender", "age"], "settings": {}, "remote_code": False, "adapter": None}
    data = ModelCard(model_card(CLASSIFIER, base_model="org/bert", report=report, **facts)).data
    (result,) = data.to_dict()["model-index"][0]["results"]
    assert data.base_model == "org/bert" and result["task"]["type"] == data.pipeline_tag
    assert {"type", "name"} <= set(result["dataset"])
    keys = [(metric["type"], metric.get("config")) for metric in result["metrics"]]
    assert len(set(keys)) == len(keys) and ("demographic_parity", "gender") in keys
    assert all(type(metric["value"]) is float for metric in result["metrics"])


def test_a_card_quotes_a_search(blobs):
    x, groups = blobs[0][:200], blobs[1][:200]
    report = audit_search(x[:20] + 1, x, {"gender": groups}, relevant=range(20))
    text = model_card(
        CLASSIFIER, attributes=[], settings={}, report=report, remote_code=False, adapter=None
    )
    found = {each.metric_type: each.metric_value for each in ModelCard(text).data.eval_results}
    assert found["ndcg_at_10"] == round(report.search.relevance["ndcg@10"].after.value, 4)
    assert found["skew_by_luck"] == round(report.search.exposure["gender"].luck, 4)


OWN_CODE = """
from transformers import BertConfig, BertModel

class OwnConfig(BertConfig):
    model_type = "own"

class OwnModel(BertModel):
    config_class = OwnConfig
"""


def test_an_encoders_own_code_runs_only_when_trusted(encoder_dir, fit):
    shutil.copytree(encoder_dir, "own")
    Path("own/own_code.py").write_text(OWN_CODE)
    classes = {"AutoConfig": "own_code.OwnConfig", "AutoModel": "own_code.OwnModel"}
    config = json.loads(Path("own/config.json").read_text())
    Path("own/config.json").write_text(json.dumps(config | {"auto_map": classes}))
    with pytest.raises(InputError, match="--trust-remote-code"):
        Encoder("own")
    config |= {"auto_map": classes, "model_type": "own"}
    Path("own/config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="--trust-remote-code"):
        Encoder("own")
    source = Encoder("own", trust_remote_code=True).model
    whole = fit(source).with_encoder(source)
    whole.save("out")
    shutil.rmtree("own")
    np.testing.assert_allclose(run_snippet("out")["queries"], whole.encode(["A question?"]), 1e-5)
    assert type(AutoModel.from_pretrained("out")).__name__ == "FaRMDebiasingHead"


PUSH = """
import numpy as np
from sentence_transformers import SentenceTransformer
from farm_hf import FaRMEraser, InputError

source, eraser = SentenceTransformer("source"), FaRMEraser.from_pretrained("eraser")
eraser.with_encoder(source).push_to_hub("team/whole")
expected = eraser.transform(source.encode(["she was good"]))
np.testing.assert_allclose(SentenceTransformer("team/whole").encode(["she was good"]), expected, atol=1e-5)
FaRMEraser.from_pretrained("team/whole").push_to_hub("team/head")
try:
    eraser.push_to_hub("team/whole")
except InputError as error:
    print(error)
"""  # noqa: E501


def test_pushed_cards_agree_with_their_repositories(make_source, fit, python, tmp_path):
    make_source().save("source", create_model_card=False)
    fit(make_source()).save_pretrained("eraser")
    shutil.copytree("eraser", "head")
    page = (ROOT / "docs/paper.md").read_text()
    script = PUSH + re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1]
    with local_hub() as hub:
        where = {"HF_ENDPOINT": hub.url, "HF_TOKEN": "local", "HF_HUB_DISABLE_XET": "1"}
        assert "old vectors" in python("-c", script, HF_HOME=str(tmp_path / "home"), **where)
    for name, files in hub.repos.items():
        whole = name == "team/whole"
        assert ("modules.json" in files) == (b"SentenceTransformer(" in files["README.md"]) == whole
    assert set(hub.repos) == {"team/whole", "team/head", "you/head"}
