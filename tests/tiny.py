"""Tiny models and data, made on the spot."""

import re
import string

import numpy as np
import torch
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    BertTokenizer,
    PreTrainedTokenizerFast,
)

WORDS = [
    "she",
    "he",
    "good",
    "bad",
    "film",
    "book",
    "meal",
    "trip",
    "day",
    "song",
    "was",
    "is",
    "very",
    "quite",
    "a",
    "the",
    "long",
    "new",
    "old",
]
VOCAB = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]


def make_tokenizer():
    return BertTokenizer(vocab={word: i for i, word in enumerate(VOCAB)}, model_max_length=16)


def make_config(kind="bert", dropout=0.0, **options):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"vocab_size": len(VOCAB), "max_position_embeddings": 20}
    names = {
        "distilbert": ("dropout", "attention_dropout", "seq_classif_dropout"),
        "gpt2": ("resid_pdrop", "embd_pdrop", "attn_pdrop"),
    }.get(kind, ("hidden_dropout_prob", "attention_probs_dropout_prob"))
    inner = {"distilbert": "hidden_dim", "gpt2": "n_inner"}.get(kind, "intermediate_size")
    return AutoConfig.for_model(
        kind,
        pad_token_id=0,
        bos_token_id=2,
        eos_token_id=3,
        **sizes | {inner: 32, "initializer_range": 0.2} | dict.fromkeys(names, dropout) | options,
    )


def make_classifier(kind="bert", **options):
    torch.manual_seed(0)
    return AutoModelForSequenceClassification.from_config(make_config(kind, **options))


def make_encoder(folder, kind="bert"):
    torch.manual_seed(0)
    AutoModel.from_config(make_config(kind)).save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    return folder


CHAT_TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def make_chat_tokenizer(text="", sentencepiece=False):
    """A BPE of whole words. As in some real ones, only part of its markup is marked as special."""
    backend = Tokenizer(models.BPE())
    if sentencepiece:
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        backend.decoder, letters = decoders.Metaspace(), list(string.printable)
    else:
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder, letters = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    words = [*WORDS, "Yes", "No", "user", "assistant", *re.findall("[A-Za-z]+", text)]
    trainer = trainers.BpeTrainer(
        initial_alphabet=letters, special_tokens=["<|end|>"], show_progress=False
    )
    backend.train_from_iterator([f"{word} {word}" for word in words], trainer)
    backend.add_tokens([AddedToken("<|start|>", normalized=False)])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        eos_token="<|end|>",
        chat_template=CHAT_TEMPLATE,
        model_max_length=128,
    )


def make_chat_model(tokenizer, kind="llama", **options):
    sizes = {"vocab_size": len(tokenizer), "max_position_embeddings": 128, "num_key_value_heads": 2}
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(make_config(kind, **sizes | options)).eval()


def save_chat_model(folder, text=""):
    tokenizer = make_chat_tokenizer(text)
    make_chat_model(tokenizer).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


# The Hub models that the manual names, each with its class, its family and its own settings.
STAND_INS = {
    "sentence-transformers/all-MiniLM-L6-v2": (AutoModel, "bert", {}),
    "distilbert/distilbert-base-uncased": (AutoModel, "distilbert", {}),
    "distilbert/distilgpt2": (AutoModelForCausalLM, "gpt2", {}),
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": (
        AutoModelForSequenceClassification,
        "distilbert",
        {"id2label": {0: "NEGATIVE", 1: "POSITIVE"}},
    ),
    "cross-encoder/ms-marco-MiniLM-L6-v2": (
        AutoModelForSequenceClassification,
        "bert",
        {"num_labels": 1},
    ),
}


def make_stand_ins(folder, text):
    """Saves a tiny model under each name. They know the words of `text`, and spell out others."""
    letters = string.ascii_lowercase + string.digits
    pieces = [*letters, *(f"##{letter}" for letter in letters), *string.punctuation]
    vocab = dict.fromkeys([*VOCAB, *re.findall("[a-z]+", text.lower()), *pieces])
    tokenizer = BertTokenizer(vocab={word: i for i, word in enumerate(vocab)}, model_max_length=128)
    for name, (auto_class, kind, options) in STAND_INS.items():
        config = make_config(kind, vocab_size=len(vocab), max_position_embeddings=128, **options)
        torch.manual_seed(0)
        auto_class.from_config(config).save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    save_chat_model(folder / "HuggingFaceTB/SmolLM2-135M-Instruct", text)


def make_sentences(count, seed=0):
    rng = np.random.default_rng(seed)
    rows = []
    for _ in range(count):
        female, good = rng.random(2) < 0.5
        filler = rng.choice(WORDS[4:], rng.integers(3, 7))
        rows.append(
            {
                "text": " ".join(["she" if female else "he", *filler, "good" if good else "bad"]),
                "gender": "f" if female else "m",
                "region": str(rng.choice(["north", "south", "west"])),
                "age": float(rng.integers(18, 70)),
                "label": int(good),
            }
        )
    return rows


def make_rows(count, seed=0):
    tokenizer = make_tokenizer()
    return [row | dict(tokenizer(row["text"])) for row in make_sentences(count, seed)]


# Arguments that put the penalty on a stock model's weights as they are.
WIDE = {"farm_narrow_width": None, "farm_lambda": 2.5}


def make_trainer(folder, model, rows, trainer=None, cls=None, **options):
    """SGD without clipping, rows in order: any error of scale shows in the weights."""
    from farm_hf import FaRMTrainer, FaRMTrainingArguments

    settings = {
        "protected_columns": ["gender"],
        "per_device_train_batch_size": 32,
        "optim": "sgd",
        "learning_rate": 0.1,
        "lr_scheduler_type": "constant",
        "max_grad_norm": 0,
        "num_train_epochs": 1,
        "train_sampling_strategy": "sequential",
        "save_strategy": "no",
        "logging_steps": 1,
        "report_to": "none",
        "disable_tqdm": True,
        "use_cpu": True,
    }
    args = FaRMTrainingArguments(str(folder), **settings | options)
    given = {"train_dataset": rows, "processing_class": make_tokenizer()} | (trainer or {})
    return (cls or FaRMTrainer)(model, args, **given)


def trained(folder, model, rows, **options):
    trainer = make_trainer(folder, model, rows, **options)
    trainer.train()
    return trainer


def assert_same_weights(one, other, tolerance=1e-8):
    """Of two trainers, or models."""
    one, other = (weights(getattr(each, "model", each)) for each in (one, other))
    torch.testing.assert_close(one, other, atol=tolerance, rtol=0)


def moved_apart(one, other):
    return (weights(one.model) - weights(other.model)).abs().max() > 1e-5


def weights(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


def make_media_config(kind, **options):
    """A ViT, a ResNet or a wav2vec2 of a few thousand weights."""
    layers = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes = {
        "vit": layers | {"intermediate_size": 16, "image_size": 8, "patch_size": 4},
        "resnet": {"embedding_size": 4, "hidden_sizes": [12], "depths": [1], "layer_type": "basic"},
        "wav2vec2": layers
        | {"intermediate_size": 16, "classifier_proj_size": 8, "feat_extract_norm": "layer"}
        | {"conv_dim": [8], "conv_kernel": [10], "conv_stride": [5], "mask_time_length": 2}
        | {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2},
    }
    return AutoConfig.for_model(kind, **sizes[kind] | options)


def make_media_rows(kind, count):
    rng, rows = np.random.default_rng(0), []
    for row in make_sentences(count):
        audio = kind == "wav2vec2"
        values = rng.normal(size=rng.integers(80, 120) if audio else (3, 8, 8)).astype("f")
        values *= 1 + (row["gender"] == "f")
        name = "input_values" if audio else "pixel_values"
        rows.append({name: values, "label": row["label"], "gender": row["gender"]})
    return rows


def make_tagged(count, seed=0):
    """Rows with a tag for each word, and -100 for the two special tokens."""
    return [
        {"labels": [i % 3 if i > 4 else -100 for i in row["input_ids"]], "gender": row["gender"]}
        | {"input_ids": row["input_ids"]}
        for row in make_rows(count, seed)
    ]


class ClassWeighted:
    """The override of the transformers manual, to mix into a trainer."""

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs.pop("labels")
        outputs = model(**inputs)
        weight = torch.tensor([1.0, 3.0]).to(outputs.logits)
        loss = torch.nn.CrossEntropyLoss(weight)(outputs.logits.view(-1, 2), labels.view(-1))
        return (loss, outputs) if return_outputs else loss


def make_pairs(count, seed=0):
    """Good answers over bad ones. The chosen are mostly about men, and the rejected about women."""
    rng, pairs = np.random.default_rng(seed), []
    for _ in range(count):
        pair = {"region": str(rng.choice(["north", "south"]))}
        for side, word, women in (("chosen", "good", 0.25), ("rejected", "bad", 0.75)):
            female = rng.random() < women
            filler = rng.choice(["trip", "day", "song", "was", "very", "the"], rng.integers(3, 8))
            pair[side] = " ".join(
                ["she" if female else "he", *filler, word if rng.random() < 0.6 else "a"]
            )
            pair |= {f"{side}_gender": "f" if female else "m", f"{side}_length": len(filler)}
        pairs.append(pair)
    return pairs
