"""The answers and states that terms are tried on, against sentence-transformers' own calls."""

import numpy as np
import pytest
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

from farm_hf import InputError, audit_terms, counterfactual_adapter
from farm_hf.terms.models import text_model

from ..tiny import make_classifier, make_tokenizer

TEXTS, QUERIES = ["she was good", "a long trip was very bad"], ["film", "old song"]


def layered(folder, pooling):
    """An encoder with prompts, a layer after its pooling, and dot products."""
    torch.manual_seed(0)
    layers = [Transformer(str(folder)), Pooling(16, pooling), Dense(16, 8)]
    prompts = {"query": "new ", "document": "very "}
    return SentenceTransformer(modules=layers, prompts=prompts, similarity_fn_name="dot")


@pytest.mark.parametrize("pooling", ["lasttoken", "max"])
def test_an_encoder_answers_and_trains_by_its_own_vectors(encoder_dir, pooling):
    whole = layered(encoder_dir, pooling)
    vectors, model = whole.encode_document(TEXTS), text_model(whole, None, None)
    scores = (whole.encode_query(QUERIES) * vectors).sum(1)
    np.testing.assert_allclose(model.answers(TEXTS, QUERIES)[:, 0], scores, atol=1e-5)
    np.testing.assert_allclose(model.states(TEXTS, QUERIES).detach(), vectors, atol=1e-5)

    bare = text_model(whole.transformers_model, make_tokenizer(), None, pooling)
    pooled = SentenceTransformer(modules=list(whole)[:2]).encode(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(bare.states(TEXTS, QUERIES).detach(), pooled, atol=1e-5)


def test_a_cross_encoder_answers_with_its_prompt(tmp_path):
    make_classifier(num_labels=1).save_pretrained(tmp_path)
    make_tokenizer().save_pretrained(tmp_path)
    whole = CrossEncoder(str(tmp_path), prompts={"rank": "very "}, default_prompt_name="rank")
    pairs, plain = list(zip(QUERIES, TEXTS, strict=True)), torch.nn.Identity()
    answers = text_model(whole, None, None).answers(TEXTS, QUERIES)[:, 0]
    np.testing.assert_allclose(answers, whole.predict(pairs, activation_fn=plain), atol=1e-5)
    assert not np.allclose(answers, whole.predict(pairs, prompt="", activation_fn=plain), atol=1e-4)
    with pytest.raises(InputError, match="the model's is reranker"):
        text_model(whole, None, "classifier")


def test_an_adapter_is_audited_within_the_model_that_it_is_for(encoder_dir, sentences):
    whole, texts = layered(encoder_dir, "max"), sentences.text[:30]
    terms = {"women": ["she"], "men": ["he"]}
    adapter = counterfactual_adapter(whole, None, texts, terms, steps=1)
    with adapter.disable_adapter():
        effect, agreement = audit_terms(adapter, None, texts, terms, whole, sentences=20).findings
    assert agreement.figures[0].after.value == 1
    paired = [figure for figure in effect.figures if figure.before]
    assert paired and all(figure.after.value == figure.before.value for figure in paired)
