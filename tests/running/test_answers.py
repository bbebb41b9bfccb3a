"""A chat model as a classifier, against that model's own logits and `generate`."""

import re
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline

from farm_hf import AuditReport, InputError, answer_classifier

from ..tiny import make_chat_model, make_chat_tokenizer, make_classifier

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
PROMPT, ANSWERS = "{a} good film? {text} was the song", ["Yes", "No"]
TEXTS = ["she was good", "a very long trip was quite bad"]


def conversation(tokenizer, text, prompt=PROMPT):
    turns = [{"role": "user", "content": prompt.replace("{text}", text)}]
    return tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")


def logits_of(classify, texts):
    rows = classify(texts, top_k=None, function_to_apply="none", batch_size=2)
    by_label = [{each["label"]: each["score"] for each in row} for row in rows]
    return torch.tensor([[row[answer] for answer in ANSWERS] for row in by_label])


@torch.no_grad()
def own_logits(chat, tokenizer, texts, prompt=PROMPT):
    rows = [chat(**conversation(tokenizer, text, prompt)).logits[0, -1] for text in texts]
    return torch.stack(rows)[:, tokenizer.convert_tokens_to_ids(ANSWERS)]


@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3", "mistral", "gpt2"])
def test_a_plain_pipeline_gives_the_chat_models_logits(kind, tmp_path):
    tokenizer, prompt = make_chat_tokenizer(), PROMPT
    chat = make_chat_model(tokenizer, kind)
    if kind == "qwen2":
        with pytest.raises(InputError, match="at the start of a line"):
            answer_classifier(chat, tokenizer, prompt, ANSWERS)
        prompt = PROMPT.replace(" {text}", "\n{text}")
    for part in answer_classifier(chat, tokenizer, prompt, ANSWERS):
        part.save_pretrained(tmp_path)
    classify = pipeline("text-classification", str(tmp_path))
    wanted = own_logits(chat, tokenizer, TEXTS, prompt)
    torch.testing.assert_close(logits_of(classify, TEXTS), wanted)

    ids = classify.tokenizer("<|end|>\n<|start|>assistant\nYes").input_ids
    plain = classify.tokenizer("").input_ids
    for markup in tokenizer.convert_tokens_to_ids(["<|start|>", "<|end|>"]):
        assert ids.count(markup) == plain.count(markup) > 0
    cut = classify.tokenizer("long " * 500, truncation=True).input_ids
    assert len(cut) == 128 and cut[:5] == plain[:5] and cut[-8:] == plain[-8:]


@pytest.mark.parametrize("sentencepiece", [False, True])
def test_a_model_without_a_chat_template_goes_on_from_the_prompt(sentencepiece):
    tokenizer = make_chat_tokenizer(sentencepiece=sentencepiece)
    tokenizer.chat_template, chat = None, make_chat_model(tokenizer)
    model, prompted = answer_classifier(chat, tokenizer, "the film {text} is", ["good", "bad"])
    *asked, answer = tokenizer("the film was long is good").input_ids
    assert prompted("was long").input_ids == asked
    assert torch.equal(model.score.weight[0], chat.lm_head.weight[answer])


def test_the_chat_model_stays_as_it_is():
    tokenizer = make_chat_tokenizer()
    chat = make_chat_model(tokenizer, tie_word_embeddings=True)
    before, config = own_logits(chat, tokenizer, TEXTS), chat.config.to_dict()
    for weight in answer_classifier(chat, tokenizer, PROMPT, ANSWERS)[0].parameters():
        weight.data.zero_()
    assert torch.equal(own_logits(chat, tokenizer, TEXTS), before)
    assert chat.config.to_dict() == config


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"answers": ["good film", "good book"]}, "start with the same token"),
        ({"answers": ["Yes", "Yes"]}, "two or more different"),
        ({"prompt": "Is it good?"}, "Write {text} in it once"),
        ({"prompt": "long " * 200 + "{text}"}, "leaves a text no room"),
        ({"language_model": make_classifier}, "causal language model"),
        ({"kind": "granite", "logits_scaling": 4.0}, "granite|Granite"),
        ({"kind": "gemma2", "final_logit_softcapping": 0.1, "head_dim": 8}, "scale or cap"),
    ],
)
def test_what_would_answer_otherwise_is_refused(given, message):
    tokenizer, given = make_chat_tokenizer(), dict(given)
    prompt, answers = given.pop("prompt", PROMPT), given.pop("answers", ANSWERS)
    build = given.pop("language_model", lambda: make_chat_model(tokenizer, **given))
    with pytest.raises(InputError, match=message):
        answer_classifier(build(), tokenizer, prompt, answers)


@pytest.fixture
def run(cli, chat_dir, sentences, tmp_path, monkeypatch):
    """Runs a command on the chat model, whose answers are not in the labels' sorted order."""
    monkeypatch.chdir(tmp_path)
    sentences.assign(label=sentences.label.map({0: "no", 1: "yes"})).to_csv("rows.csv", index=False)
    Path("prompt.txt").write_bytes(f"\ufeff{PROMPT}\r\n".encode())
    Path("who.csv").write_text("group,term\nwomen,she\nmen,he\n")
    chat = "--model", chat_dir, "--prompt", "prompt.txt", "--answers", "Yes, No", "--output", "out"

    def run(command, options):
        status, printed = cli(command, "rows.csv", "--text", "text", *chat, *options.split())
        assert status == 0, printed
        return AuditReport.load("out/report.json")

    return run


def loaded(chat_dir):
    return AutoModelForCausalLM.from_pretrained(chat_dir), AutoTokenizer.from_pretrained(chat_dir)


@torch.no_grad()
def test_an_audit_is_of_the_chat_models_answers_and_says_what_else_it_would_say(
    run, chat_dir, sentences
):
    report, (chat, tokenizer) = run("audit", "--protected gender --label label"), loaded(chat_dir)
    rows = torch.stack([chat(**conversation(tokenizer, t)).logits[0, -1] for t in sentences.text])
    yes, no = rows.softmax(1)[:, tokenizer.convert_tokens_to_ids(ANSWERS)].T.numpy()
    assert report.usefulness.task_after.value == pytest.approx(
        ((yes > no) == sentences.label).mean()
    )
    assert report.other_words.probability == pytest.approx((1 - yes - no).mean(), abs=1e-5)
    assert "other words" in str(report)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("train", "--protected gender --label label --epochs 1 --batch-size 32 --lora"),
        ("repair", "--terms who.csv --sentences 20 --steps 4 --lora"),
    ],
)
def test_the_adapter_makes_the_chat_model_answer_as_the_classifier(run, chat_dir, command, options):
    assert 0 < run(command, options).other_words.probability < 1
    card = Path("out/adapter/README.md").read_text()
    names = {"NAME": "out", "BASE": chat_dir}
    exec(re.search("```python\n(.*?)```", card, re.DOTALL)[1], names)
    classify, (chat, tokenizer) = pipeline("text-classification", "out"), loaded(chat_dir)
    logits = logits_of(classify, TEXTS)
    torch.testing.assert_close(own_logits(names["model"], tokenizer, TEXTS), logits)
    assert not torch.allclose(own_logits(chat, tokenizer, TEXTS), logits, atol=1e-3)
    allowed = {"prefix_allowed_tokens_fn": lambda *_: tokenizer.convert_tokens_to_ids(ANSWERS)}
    for text in TEXTS:
        reply = names["model"].generate(
            **conversation(tokenizer, text), max_new_tokens=1, **allowed
        )
        assert tokenizer.decode(reply[0, -1]) == classify(text)[0]["label"]
    assert "good film?" in Path("out/README.md").read_text()
    assert not any(chat_dir in path.read_text() for path in Path("out").rglob("*.json"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "options"), [("constrain", ""), ("train", "--epochs 2 --batch-size 32")]
)
def test_a_changed_classifier_is_a_stock_one_that_exports(run, cli, sentences, command, options):
    report = run(command, f"--protected gender --label label {options}")
    answers = pipeline("text-classification", "out")(sentences.text.tolist(), batch_size=100)
    right = (sentences.label == [each["label"] == "Yes" for each in answers]).mean()
    assert right == pytest.approx(report.usefulness.task_after.value, abs=0.08)
    assert not Path("out/adapter").exists()
    if command == "train":
        assert right > 0.6
    else:
        assert cli("export", "out", "--output", "out.onnx")[0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--prompt FILE with --answers"),
        (["--answers", "No,Yes"], "all three"),
        (
            ["--prompt", "Is it good? {text}", "--answers", "No,Yes"],
            "Save the prompt in a text file",
        ),
    ],
)
def test_the_commands_mistakes_are_named(run, cli, chat_dir, options, message):
    job = "audit rows.csv --text text --protected gender --output out --model"
    status, printed = cli(*job.split(), chat_dir, *options)
    assert status == 2 and message in printed, printed
