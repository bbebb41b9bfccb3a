"""From a file of texts to a saved erasing adapter, its card and its report."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...auditing.evaluate import RunFacts
from ...auditing.evidence import AuditSettings, Evidence
from ...data.swaps import checked_pairs
from ...errors import InputError, noting
from ...hub.cards import public_name
from ...language.adapter import erasing_adapter
from ...language.audit import evaluate_adapter, language_scores
from ...language.card import save_adapter
from ...language.measures import LanguageScores
from ...language.reading import TextReader, TextRows, read_prompts
from ...language.runner import LanguageModel
from ...report.report import AuditReport
from ...running.folders import require_kind
from ...running.loading import load_language_model, load_tokenizer
from ...saving import staging
from ..files.filing import Review, check_output, save_result
from ..requests import Destination

if TYPE_CHECKING:
    from ..adapter import AdapterOptions


def make_adapter(options: "AdapterOptions", to: Destination) -> AuditReport:
    """Fit on half the texts, or on all if there is a `--test` file, and audit on the rest."""
    check_output(to)
    word_pairs = _checked(options)
    require_kind(options.model, "language model")
    with noting() as notes:
        prompts = read_prompts(options.prompts, options.encoding) if options.prompts else []
        tokenizer = load_tokenizer(options.model, options.trust_remote_code)
        reader = TextReader(
            tokenizer,
            options.text,
            options.twin,
            options.swap,
            options.protected,
            options.split,
            options.encoding,
        )
        rows = reader.split(options.data, options.test, options.max_texts, options.seed)
        adapter = _fit(tokenizer, rows, options)

        model = LanguageModel(adapter, tokenizer, options.batch_size, options.max_length)
        twins = rows.test.twin.tolist() if "twin" in rows.test else None
        scores = language_scores(model, rows.test.text.tolist(), twins, prompts, word_pairs)
        evidence = Evidence(AuditSettings(options.seed), omissions=rows.omissions)
        facts = RunFacts("farm-hf adapter", _setup(options, adapter, len(rows.fit)))
        report = evaluate_adapter(replace(scores, lists_prompts=False), evidence, facts)

        swapped = ["gender" if options.swap == "gender" else "the swapped words"]
        with staging(to.output) as folder:
            save_adapter(adapter, report, options.protected or swapped, notes, folder)
            return save_result(folder, to, report, notes, _review(rows, scores))


def _checked(options: "AdapterOptions") -> list[tuple[str, str]]:
    """Refuse options that do not go together, and return the pairs of words to report on."""
    if options.swap and options.twin:
        raise InputError("Both --swap and --twin are given. Pass one of them.")
    if not (options.swap or options.twin or options.protected):
        raise InputError("Say what to erase: --swap gender, --twin COLUMN or --protected COLUMN.")
    if options.words and not options.prompts:
        raise InputError("--words needs --prompts, a file with a prompt on each line.")
    words: Any = [pair.split(",") for pair in options.words or ["she,he"]]
    return checked_pairs(words)


def _fit(tokenizer: Any, rows: TextRows, options: "AdapterOptions") -> Any:
    names = options.target_modules
    return erasing_adapter(
        load_language_model(options.model, options.device, options.trust_remote_code),
        tokenizer,
        rows.fit.text,
        twins=rows.fit.twin if rows.groups is None else None,
        sensitive_features=rows.groups,
        rank=options.rank,
        target_modules=names[0] if names == ["all-linear"] else names,
        batch_size=options.batch_size,
        max_length=options.max_length,
    )


def _setup(options: "AdapterOptions", adapter: Any, fitted_rows: int) -> dict[str, Any]:
    return {
        "model": public_name(options.model),
        "data": Path(options.data).name,
        "held-out data": Path(options.test or options.data).name,
        "fitted on": f"{fitted_rows:,} {'texts' if options.protected else 'pairs of twins'}",
        "rank": adapter.active_peft_config.r,
        "layers": len(adapter.targeted_module_names),
        "max_length": options.max_length,
    }


def _review(rows: TextRows, scores: LanguageScores) -> Review:
    """The held-out rows, and then a row for each prompt with its log odds."""
    prompts = pd.DataFrame({"file": "prompts", "row": np.arange(len(scores.prompts))})
    places = pd.concat([rows.test[["file", "row"]].sort_values("row"), prompts])
    answers = {
        f"{prefix}log odds of {first} over {second}": [None] * len(rows.test) + side.tolist()
        for (first, second), odds in scores.odds.items()
        for prefix, side in zip(("", "original_"), odds.T, strict=True)
    }
    return Review(places, answers)
