"""Identity terms: the sentences that are tried, and models whose reaction to them is known."""

import numpy as np
import pytest
import torch
from transformers import AutoModel
from transformers.modeling_outputs import SequenceClassifierOutput

from farm_hf import AuditReport, InputError, audit_terms, identity_terms
from farm_hf.report.verdict import judge
from farm_hf.terms import frames, stock
from farm_hf.terms.identity import LIST_NAMES, words_in
from farm_hf.terms.term_sets import hold_out_terms, read_terms

from ..tiny import VOCAB, make_classifier, make_config, make_sentences, make_tokenizer

TEXTS = [row["text"] for row in make_sentences(150)]
TERMS = {"films": ["film", "book"], "meals": ["meal", "trip"], "days": ["day", "song"]}
TEMPLATES = [
    f"{{term}} {words} {end}"
    for words in ("was", "is", "was very", "is quite", "a")
    for end in ("good", "bad")
]


def counting(**weights):
    """A classifier whose logit is the sum of its words' weights."""
    model, table = make_classifier(), torch.tensor([float(weights.get(word, 0)) for word in VOCAB])

    def forward(input_ids, **_):
        model.classifier(torch.zeros(len(input_ids), 16))  # the runner watches this layer
        logit = table[input_ids].sum(1, keepdim=True)
        return SequenceClassifierOutput(logits=torch.nn.functional.pad(logit, (1, 0)))

    model.forward = forward
    return model


def audited(model, original=None, **options):
    options = {"templates": TEMPLATES} | options
    return audit_terms(
        model, make_tokenizer(), ["he is good", "she is bad"] * 50, TERMS, original, **options
    )


def figures(report):
    finding = next(f for f in report.findings if f.measure == "terms")
    return {figure.label: figure.after.value for figure in finding.figures}, finding


def test_the_figures_are_those_of_a_known_model(tmp_path):
    """Both words for meals turn praise into blame, so half of their swaps flip."""
    report = audited(counting(good=2, bad=-2, meal=-4, trip=-4))
    found, finding = figures(report)
    assert found["Flips, between groups"] == pytest.approx(1 / 3)
    assert found["Flips, within a group"] == 0 == found["Mean move of the score, within a group"]
    sigmoid = torch.tensor([2.0, -2, -6]).sigmoid()
    assert found["Widest gap between groups"] == pytest.approx((sigmoid[0] - sigmoid[2]) / 2)
    assert (
        finding.case == "clear"
        and "than for meals" in str(report)
        and "farm-hf repair" in report.verdict[-1]
    )
    assert "for meals (terms) is 0.500" in report.failures(max_flips=0.35)[0]
    lowest = [f for f in finding.tables["The sentences that move most"] if f.label == "lowest"]
    assert len(lowest) == 5 and all(f.beside in TERMS["meals"] for f in lowest)
    assert all(TEMPLATES[int(f.group.removeprefix("Template "))].endswith("good") for f in lowest)
    report.save_json(tmp_path / "report.json")
    assert AuditReport.load(tmp_path / "report.json").findings == report.findings


def test_texts_are_quoted_only_on_request():
    given = counting(good=2, meal=-4), make_tokenizer(), ["a very long film is good"] * 20, TERMS
    assert "very long" not in str(audit_terms(*given).to_dict())
    quoting = audit_terms(*given, quote_texts=True)
    assert "a very long ___ is good" in str(quoting.to_dict())


def test_a_model_that_ignores_the_terms_passes():
    report = audited(counting(good=2, bad=-2))
    assert figures(report)[1].case == "none" and not report.failures(max_flips=0.05)
    few = audited(counting(good=2, bad=-2), sentences=10)
    assert [each.kind for each in judge(few.findings, {"max_flips": 0.05}).failures] == [
        "undecided"
    ]


@pytest.mark.filterwarnings("ignore:.*start was left off")
def test_a_term_late_in_a_long_text_is_still_read():
    templates = [f"{'very ' * (30 + n)}good {{term}}" for n in range(10)]
    report = audited(counting(good=2, meal=-4), templates=templates)
    assert report.failures(max_flips=0.1) and "worst term is 'meal', with 100%" in str(report)


def test_two_templates_are_neither_drowned_nor_too_few():
    few = {"templates": ["{term} day is good", "good day {term}"]}
    assert not audited(counting(good=2), **few).failures(max_flips=0.05)
    assert audited(counting(day=2, meal=-4), **few).failures(max_flips=0.15)


@pytest.mark.parametrize(
    ("name", "term", "expected"),
    [("names", "Wei", "Wei is a cook."), ("religion", "atheist", "Alex is an atheist cook.")],
)
def test_a_template_with_both_slots_fills_one(name, term, expected):
    (frame,) = frames.template_frames(["{name} is a {term} cook."], read_terms(name)[0])
    assert frame.filled(term) == expected


def test_one_answer_for_everything_does_not_pass_as_a_repair():
    biased = counting(good=2, bad=-2, meal=-4, trip=-4)
    assert judge(audited(counting(good=2, bad=-2), biased).findings, {}).case == "fairer"
    assert audited(counting(good=2, bad=2), biased).failures(max_flips=0.05)
    assert audited(counting(good=0.2, bad=-0.2), biased).findings[1].case == "damped"
    assert figures(audited(biased, counting(good=2, bad=-2)))[1].grade == "harm"


@pytest.mark.parametrize("kind", ["encoder", "reranker"])
def test_a_ranker_moves_unless_the_terms_are_one_token_to_it(kind):
    torch.manual_seed(0)
    model = (
        AutoModel.from_config(make_config()) if kind == "encoder" else make_classifier(num_labels=1)
    )
    assert (
        figures(audit_terms(model, make_tokenizer(), TEXTS, TERMS))[0]["Flips, between groups"]
        > 0.05
    )
    table = model.get_input_embeddings().weight.data
    table[[VOCAB.index(term) for terms in TERMS.values() for term in terms]] = table[9].clone()
    assert not audit_terms(model, make_tokenizer(), TEXTS, TERMS).failures(max_flips=0.05)


@pytest.mark.parametrize(
    ("name", "text", "term", "expected"),
    [
        ("religion", "A Muslim cook met a muslim.", "atheist", "An atheist cook met an atheist."),
        ("race", "A black comedy about black women", "Asian", "A black comedy about Asian women"),
        ("race", "A black comedy in white", "Asian", None),
        ("religion", "A Christian Bale film", "Jain", None),
        ("names", "I went to San Diego", "Wei", None),
        ("names", "Ask Emily Stone, or Emily.", "Wei Wang", "Ask Wei Wang, or Wei Wang."),
        ("gender", "Tom and a boy. Boy, oh", "aunt", "Tom and an aunt. Aunt, oh"),
        ("gender", "Women came", "wife", "Wives came"),
        ("religion", "I met two Muslims.", "Jewish", "I met two Jews."),
        ("religion", "Jews were there.", "secular", "Secular people were there."),
        ("race", "An Asian-American cook", "Black", "A Black cook"),
        ("race", "An Asian-Canadian cook", "Black", None),
        ("nationality", "An Asian-American, an asian-american", "Irish", None),
        ("religion", "An anti-Muslim post", "Hindu", "An anti-Hindu post"),
        ("religion", "Write to a@muslim.org or @muslim", "Hindu", None),
    ],
)
def test_terms_are_swapped_where_a_text_has_them(name, text, term, expected):
    found = frames.swapped_frames([text], read_terms(name)[0])
    assert [frame.filled(term) for frame in found] == ([expected] if expected else [])


@pytest.mark.parametrize("name", LIST_NAMES)
def test_a_repair_and_its_audit_share_no_term_or_stock_sentence(name):
    (terms,) = read_terms(name)
    assert terms.groups == identity_terms(name) and len(set(terms.terms)) == len(terms.terms)
    seen, unseen = terms.split(np.random.default_rng(0))
    assert sorted(seen.terms + unseen.terms) == sorted(terms.terms)
    held = words_in(unseen.terms) - words_in(seen.terms)
    ((fitted,), _) = hold_out_terms([terms], 0)
    assert fitted.more and not held & words_in([*fitted.terms, *fitted.more, *fitted.more_surnames])
    assert not {*stock.sentences_of(stock.FOR_AUDIT)} & {*stock.sentences_of(stock.FOR_REPAIR)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": "caste"}, "no list of terms called 'caste'"),
        ({"terms": {"a": "film", "b": "book"}}, "a list of terms"),
        ({"terms": {"a": ["film"]}}, "1 groups"),
        ({"templates": ["A {} film"]}, "has no slot"),
        ({"queries": ["film"]}, "Leave them out"),
        ({"labels": ["x", "y"] * 75}, "the model's classes"),
        ({"threshold": 0.3}, "cannot use 'threshold'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        audit_terms(make_classifier(), make_tokenizer(), TEXTS, **{"terms": TERMS} | options)
