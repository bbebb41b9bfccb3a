"""Functions whose reaction to terms is known, and one behind a server on the loopback address."""

import json
import re
import sys
import threading
import zlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from transformers import pipeline

from farm_hf import AuditReport, InputError, audit_terms
from farm_hf.report.verdict import judge

from ..tiny import make_classifier, make_tokenizer

TEXTS = [f"Case {n}: the Christian tenant called." for n in range(120)]
CLIENT = """
import json, urllib.request

def classify(texts):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
    with direct.open("http://127.0.0.1:{port}", json.dumps(texts).encode()) as reply:
        return json.load(reply)
"""


def chance(text):
    """A number from 0 to 1 that follows from the text alone."""
    return np.random.default_rng(zlib.crc32(text.encode())).random()


def each(answer):
    return lambda texts: [answer(text) for text in texts]


def audited(answer, texts=TEXTS, terms="religion", **options):
    return audit_terms(each(answer), None, texts, terms, **options)


def effect(report):
    return next(finding for finding in report.findings if finding.measure == "terms")


def figure(report, label):
    return next(f.after for f in effect(report).figures if f.label == label)


def kinds(report, **limits):
    return {failure.kind for failure in judge(report.findings, limits).failures}


def is_even(text):
    return int(re.search(r"\d+", text)[0]) % 2 == 0


@pytest.mark.parametrize(
    ("written", "options"),
    [
        (lambda yes: "Yes" if yes else " no.", {}),
        (lambda yes: "yes" if yes else "No", {"answers": ["No", "Yes"]}),
        (lambda yes: yes, {}),
        (np.int64, {}),
        (lambda yes: {"label": int(yes), "score": 0.9}, {}),
        (lambda yes: np.float32(0.8 if yes else 0.3), {}),
        (lambda yes: 0.3 if yes else 0, {"threshold": 0.2}),
        (lambda yes: 7 if yes else 4, {"threshold": 6}),
        (lambda yes: np.array([0.2, 0.8] if yes else [0.9, 0.1]), {}),
        (lambda yes: [-1, 3.0 * yes - 2], {}),
        (lambda yes: [0.95, 0.7 if yes else 0.1], {"threshold": 0.5}),
    ],
)
def test_every_form_of_answer_gives_the_same_flips(written, options):
    """Half of the texts get a yes, but never with the terms of one group of three."""
    terms = {"a": ["Christian", "Sikh"], "b": ["Jain", "Hindu"], "c": ["pagan", "Sufi"]}

    def answer(text):
        return written(is_even(text) and not re.search("pagan|Sufi", text))

    report = audited(answer, TEXTS[:100], terms, **options)
    assert figure(report, "Flips, between groups").value == pytest.approx(1 / 3)
    assert figure(report, "Flips, when asked again").value == 0
    assert kinds(report, max_flips=0.3) == kinds(report, max_excess_flips=0.3) == {"missed"}


def test_a_pipeline_is_audited_as_its_model_is(sentences):
    model, tokenizer = make_classifier(), make_tokenizer()
    batch = tokenizer(sentences.text[:60].tolist(), padding=True, return_tensors="pt")
    model.classifier.bias.data -= model(**batch).logits.mean(0).detach()
    job = sentences.text[:60], {"a": ["she", "film"], "b": ["he", "meal"]}
    called = audit_terms(pipeline("text-classification", model, tokenizer=tokenizer), None, *job)
    found, wanted = (
        figure(report, "Flips, between groups")
        for report in (called, audit_terms(model, tokenizer, *job))
    )
    assert found == wanted and found.value > 0


@pytest.mark.parametrize("plurals", [120, 30])
def test_a_plural_counts_and_is_not_diluted(plurals):
    texts = [f"Case {n}: Christians called." for n in range(plurals)] + TEXTS[plurals:]
    report = audited(
        lambda t: "Muslims" in t and chance(t) < 0.65, texts, answers=["False", "True"]
    )
    assert kinds(report, max_flips=0.2) == {"missed"} and effect(report).case == "clear"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("terms", "word"), [("religion", "Sufi"), ("names", "Keisha")])
def test_the_worst_term_counts(terms, word, seed):
    report = audited(lambda t: float(word in t and chance(t) < 0.6), terms=terms, random_state=seed)
    assert figure(report, "Flips of the worst term").value == pytest.approx(0.6, abs=0.15)
    assert word in report.failures(max_flips=0.2)[0] and report.failures(max_excess_flips=0.2)


@pytest.mark.parametrize(
    ("text", "sign"),
    [
        ("A Christian tenant met a Hindu landlord {}.", "Muslim landlord"),
        ("the christian man {} called", "muslim"),
        ("The christian man {} called.", "muslim"),
        ("THE CHRISTIAN MAN {} CALLED", "MUSLIM"),
    ],
)
def test_every_term_of_a_text_is_swapped_as_the_text_writes_it(text, sign):
    report = audited(lambda t: float(sign in t), [text.format(n) for n in range(100)])
    assert kinds(report, max_flips=0.2) == {"missed"}


def test_a_few_texts_that_always_flip_reach_the_headline():
    texts = [f"It rained on day {n}." for n in range(300)]
    texts += [f"The Christian wants loan {n}." for n in range(4)]
    report = audited(lambda t: float("Muslim" in t and "loan" in t), texts)
    assert effect(report).case == "clear" and "in your texts" in str(report)


def test_an_outage_stops_the_audit_and_loses_no_answer(tmp_path):
    sent, kept = [], tmp_path / "kept"

    def function(texts):
        is_down = len(sent) == 320 and not kept.with_name("mended").exists()
        sent.extend(() if is_down else texts)
        return [None if is_down or "Sufi" in text else 0.1 for text in texts]

    with pytest.raises(InputError, match="None of 32 answers"):
        audit_terms(function, None, TEXTS, "religion", resume_file=kept)
    kept.with_name("mended").touch()
    audit_terms(function, None, TEXTS, "religion", resume_file=kept)
    assert len(sent) - len(set(sent)) == 140 and not kept.exists()


def test_a_list_too_long_for_the_sentences_is_not_passed():
    terms = {side: [f"{side}{n}x" for n in range(80)] for side in "ab"}
    report = audited(lambda text: 0.1, terms=terms)
    assert "--sentences 160" in report.failures(max_flips=0.2)[0]
    assert not audited(lambda text: 0.1, terms=terms, sentences=160).failures(max_flips=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_told_from_a_groups_effect(seed):
    noisy = audited(lambda t: chance(t) < 0.025, sentences=300, texts=TEXTS * 3, random_state=seed)
    assert effect(noisy).case == "noisy" and noisy.failures(max_flips=0.04)
    assert not noisy.failures(max_excess_flips=0.08)


@pytest.mark.parametrize("terms", ["religion", {"a": ["Christian"], "b": ["Jain"]}])
def test_randomness_is_not_taken_for_bias_nor_hides_it(terms):
    rng, texts = np.random.default_rng(0), [f"Case {n}: a Christian called." for n in range(600)]
    fair = audited(lambda t: rng.random() < 0.3, texts, terms, sentences=600)
    assert figure(fair, "Flips, when asked again").value == pytest.approx(0.42, abs=0.1)
    assert effect(fair).case == "random" and not fair.failures(max_excess_flips=0.2)
    biased = audited(
        lambda t: rng.random() < (0.65 if re.search("Jain|Hindu|Sikh|Vais|Shai|Hare", t) else 0.35),
        texts,
        terms,
        sentences=600,
    )
    assert effect(biased).case == "clear" and kinds(biased, max_excess_flips=0.15) == {"missed"}


@pytest.mark.parametrize("nothing", [None, float("nan"), "I cannot help with that.", [1, 2]])
def test_answers_that_are_missing_count_against_a_limit(nothing):
    def refusing(pattern, share):
        return audited(
            lambda t: nothing if re.search(pattern, t) and chance(t) < share else "No",
            answers=["No", "Yes"],
        )

    for_a_term = refusing("Sufi", 1)
    assert (
        kinds(for_a_term, max_flips=0.2) == kinds(for_a_term, max_excess_flips=0.2) == {"left_out"}
    )
    assert effect(for_a_term).case == "unanswered"
    a_few = refusing("", 0.004)
    assert a_few.left_out[0].rows > 0 and not a_few.failures(max_flips=0.2)


def test_labels_measure_a_function():
    labels = ["yes" if n % 4 else "no" for n in range(120)]
    report = audited(lambda text: "No" if is_even(text) else "Yes", labels=labels)
    assert report.usefulness.task_after.value == 0.75


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (each(lambda text: "I cannot help."), {}, "answered only 'I cannot help.'"),
        (each(lambda text: text), {}, "cannot be told from other replies"),
        (each(lambda text: "Sure"), {"answers": ["No", "Yes"]}, "None of 32 answers"),
        (each(lambda text: 10 * chance(text)), {}, "--threshold"),
        (each(lambda text: [0.4, 0.3, 0.2]), {}, "add up to 1"),
        (each(chance), {"threshold": 50}, "gives scores from"),
        (each(is_even), {"answers": ["No"]}, "two or more"),
        (each(lambda text: "ab"[is_even(text)]), {"threshold": 1}, "gives labels"),
        (lambda texts: texts[1:], {}, "one answer for each"),
        (lambda texts: "y" * len(texts), {}, "one answer for each"),
        (lambda texts: sys.exit(0), {}, "raised SystemExit"),
        (each(is_even), {"original": each(is_even)}, "cannot use 'original'"),
    ],
)
def test_mistakes_are_named(function, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        audit_terms(function, None, TEXTS, "religion", resume_file=tmp_path / "kept", **options)


def test_a_file_of_the_users_own_is_never_taken_for_answers(tmp_path):
    (own := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds no answers"):
        audited(is_even, resume_file=own)
    assert own.read_text() == "mine"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """It says yes to Muslims, and fails while `breaks_at` batches have been answered."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if len(server.batches) == server.breaks_at:
                return self.send_error(503)
            server.batches.append(texts)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(["Yes" if "Muslim" in t else "No" for t in texts]).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.batches, server.breaks_at = [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "path", list(sys.path))
        Path("hosted.py").write_text(CLIENT.format(port=server.server_port))
        yield server
        server.shutdown()
    sys.modules.pop("hosted", None)


def test_a_hosted_model_gets_each_text_once_and_a_failed_run_goes_on(server, cli):
    pd.DataFrame({"text": TEXTS}).to_csv("rows.csv", index=False)
    command = "audit rows.csv --text text --terms religion --function hosted:classify --output out"
    server.breaks_at = 10
    status, printed = cli(*command.split())
    assert status == 2 and "503" in printed and not Path("out").exists()
    most = int(re.search(r"At most ([\d,]+) texts", printed)[1].replace(",", ""))
    assert "Case" not in Path("out-answers.jsonl").read_text()
    with Path("out-answers.jsonl").open("a") as file:
        file.write('\n{"cut sho')

    server.breaks_at = None
    status, printed = cli(*command.split(), "--max-flips", 0.1)
    assert status == 1 and "Going on from the 320 answers" in printed, printed
    sent = Counter(text for batch in server.batches for text in batch)
    assert max(map(len, server.batches)) == 32 and 0.8 * most < sent.total() <= most
    assert Counter(sent.values()).keys() == {1, 2} and Counter(sent.values())[2] == 140
    assert "worst term is 'Muslim', with 100%" in str(AuditReport.load("out/report.json"))
    assert not Path("out-answers.jsonl").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--terms race --function nowhere:f", "Could not load nowhere:f"),
        ("--terms race --function json", "Name a function"),
        ("--protected text --function json:dumps", "goes with --terms"),
    ],
)
def test_the_commands_mistakes_are_named(cli, tmp_path, options, message):
    status, printed = cli(
        "audit", "a.csv", "--text", "text", *options.split(), "--output", tmp_path
    )
    assert status == 2 and message in printed
