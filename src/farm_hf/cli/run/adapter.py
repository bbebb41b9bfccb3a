"""From a file of texts to a saved erasing adapter, its card and its report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from ...data.chats import with_template
from ...data.groups import read_attributes
from ...data.splits import split_rows
from ...data.swaps import checked_pairs, swap_words
from ...data.texts import joined_texts, text_columns
from ...devices import choose_device
from ...errors import InputError, counted, noting, tell, warn
from ...hub.cards import public_name
from ...io.columns import find_column
from ...io.pairs import read_lines, read_pairs
from ...io.reading import Source
from ...language.adapter import erasing_adapter
from ...language.audit import audit_adapter
from ...language.card import save_adapter
from ...language.report import AdapterReport
from ...running.loading import loading, saved_json
from ...saving import check_folder, staged_folder
from ..files.filing import file_held_out
from ..requests import AdapterOptions, Destination


def make_adapter(options: AdapterOptions, to: Destination) -> AdapterReport:
    """Fit on half the texts, or on all if there is a `--test` file, and audit on the rest."""
    check_folder(to.output, to.overwrite)
    word_pairs = _checked(options)
    with noting() as notes:
        prompts = _lines(options.prompts, options) if options.prompts else None
        tokenizer = _load_tokenizer(options)
        fit, held, groups = _split(options, tokenizer)
        model = _load_model(options)
        adapter = _fit(model, tokenizer, fit, groups, options)
        report = audit_adapter(
            adapter,
            tokenizer,
            held.text,
            twins=held.get("twin"),
            prompts=prompts,
            word_pairs=word_pairs,
            random_state=options.seed,
            batch_size=options.batch_size,
            max_length=options.max_length,
        )
    report = replace(report, notes=notes, setup=_setup(options, adapter, len(fit)))
    swapped = ["gender" if options.swap == "gender" else "the swapped words"]
    places = pd.DataFrame({"file": "test" if options.test else "data", "row": sorted(held.index)})
    with staged_folder(to.output, to.overwrite) as folder:
        save_adapter(adapter, report, options.protected or swapped, folder)
        file_held_out(places, {}, folder)
        report.save_json(folder / "report.json")
        report.save_html(folder / "report.html")
    return report


def _checked(options: AdapterOptions) -> list[tuple[str, str]]:
    """Refuse options that do not go together, and return the pairs of words to report on."""
    if options.swap and options.twin:
        raise InputError("Both --swap and --twin are given. Pass one of them.")
    if not (options.swap or options.twin or options.protected):
        raise InputError("Say what to erase: --swap gender, --twin COLUMN or --protected COLUMN.")
    if options.words and not options.prompts:
        raise InputError("--words needs --prompts, a file with a prompt on each line.")
    words: Any = [pair.split(",") for pair in options.words or ["she,he"]]
    return checked_pairs(words)


def _fit(
    model: Any, tokenizer: Any, rows: pd.DataFrame, groups: Any, options: AdapterOptions
) -> Any:
    names = options.target_modules
    return erasing_adapter(
        model,
        tokenizer,
        rows.text,
        twins=rows.twin if groups is None else None,
        sensitive_features=groups,
        rank=options.rank,
        target_modules=names[0] if names == ["all-linear"] else names,
        batch_size=options.batch_size,
        max_length=options.max_length,
    )


def _setup(options: AdapterOptions, adapter: Any, fitted_rows: int) -> dict[str, Any]:
    return {
        "model": public_name(options.model),
        "data": Path(options.data).name,
        "held-out data": Path(options.test or options.data).name,
        "fitted on": f"{fitted_rows:,} {'texts' if options.protected else 'pairs of twins'}",
        "rank": adapter.active_peft_config.r,
        "layers": len(adapter.targeted_module_names),
        "max_length": options.max_length,
        "seed": options.seed,
    }


def _lines(path: Path, options: AdapterOptions) -> list[str]:
    if not (lines := list(filter(None, read_lines(path, options.encoding)))):
        raise InputError(f"{path.name} is empty. Write one text on each line.")
    tell(f"Read {counted(len(lines), 'line')} from {path}.")
    return lines


def _read(
    name: str, options: AdapterOptions, tokenizer: Any
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The columns `text` and, if there are twins, `twin`; and the whole table if there is one."""
    table, plain = None, Path(name).suffix.lower() == ".txt"
    if plain and (not options.text or name == options.test):
        frame = pd.DataFrame({"text": _lines(Path(name), options)})
    elif not options.text:
        raise InputError(f"Name the column of texts in {name} with --text, or give a .txt file.")
    else:
        wanted = [*text_columns(options.text), *text_columns(options.twin)]
        source = Source(name, wanted, options.split, encoding=options.encoding)
        table = source.table().reset_index(drop=True)
        frame = pd.DataFrame({"text": _texts(table, options.text, name, tokenizer)})
        if options.twin:
            frame["twin"] = _texts(table, options.twin, name, tokenizer)
        if empty := int(frame.isna().any(axis=1).sum()):
            warn(f"{empty:,} rows of {Path(name).name} lack a text and are left out.")
        frame = frame.dropna()
    if options.swap:
        frame["twin"] = swap_words(frame.text, read_pairs(options.swap))
    return frame, table


def _texts(
    table: pd.DataFrame, named: str | list[str], source: str, tokenizer: Any
) -> list[str | None]:
    columns = (table[find_column(table, column, source)] for column in text_columns(named))
    return joined_texts([with_template(cell, tokenizer) for cell in cells] for cells in columns)


def _split(
    options: AdapterOptions, tokenizer: Any = None
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """The fitting rows, the held-out rows, and the fitting rows' attributes if they are used."""
    frame, table = _read(options.data, options, tokenizer)
    if table is None and (options.twin or options.protected):
        raise InputError("--twin and --protected name columns. Give a table, and --text.")
    frame = frame.sample(frac=1, random_state=np.random.default_rng(options.seed))
    if options.test:
        fit, held = frame, _read(options.test, options, tokenizer)[0]
        held = held.sample(frac=1, random_state=np.random.default_rng(options.seed))
    else:
        # A text and its twin are one cluster, whichever of the two a row has as its text.
        clusters = pd.factorize(_folded(frame).min(axis=1))[0]
        split = split_rows(np.zeros(len(frame)), clusters, options.seed, test=0.5)
        fit, held = frame.iloc[split.learning], frame.iloc[split.test]
    if not options.protected:
        fit = fit[fit.text != fit.twin]
    fit = fit[: options.max_texts]
    # A text that was fitted on, or its twin, would flatter the adapter.
    seen = _folded(held).isin(_folded(fit).to_numpy().ravel()).any(axis=1)
    if seen.any():
        warn(f"{seen.sum():,} held-out texts repeat a fitting text or its twin, and are left out.")
    held = held[~seen][: options.max_texts]
    if fit.empty or held.empty:
        raise InputError(
            f"There are {len(fit):,} texts to fit on and {len(held):,} to test on. Pass a hundred "
            "or more distinct texts. Only those that differ from their twins can be fitted on."
        )
    if table is None or not options.protected:
        return fit, held, None
    groups = table.loc[fit.index, [find_column(table, c, options.data) for c in options.protected]]
    read_attributes(groups)  # fail before the model is loaded
    return fit, held, groups


def _folded(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.map(lambda text: " ".join(text.casefold().split())).astype(object)


def _load_tokenizer(options: AdapterOptions) -> Any:
    name = options.model
    if (lora := saved_json(name, "adapter_config.json")) and not saved_json(name, "config.json"):
        kind = "Seq2SeqLM" if lora.get("task_type") == "SEQ_2_SEQ_LM" else "CausalLM"
        base = lora.get("base_model_name_or_path")
        raise InputError(
            f"{name} is an adapter, and a new one needs a whole model. Merge it in Python, and "
            "pass --model merged:\n"
            f"from peft import AutoPeftModelFor{kind} as Auto\n"
            "from transformers import AutoTokenizer\n"
            f"Auto.from_pretrained({name!r}).merge_and_unload().save_pretrained('merged')\n"
            f"AutoTokenizer.from_pretrained({base!r}).save_pretrained('merged')"
        )
    with loading(name):
        return AutoTokenizer.from_pretrained(name, trust_remote_code=options.trust_remote_code)


def _load_model(options: AdapterOptions) -> Any:
    name, trust = options.model, {"trust_remote_code": options.trust_remote_code}
    with loading(name):
        config = AutoConfig.from_pretrained(name, **trust)
        generates = config.is_encoder_decoder or getattr(config, "is_decoder", False)
        if config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not generates:
            raise InputError(
                f"{name} is an encoder, and generates no text. Use `farm-hf erase` for its "
                "vectors, or give a language model such as distilbert/distilgpt2."
            )
        kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        # A quantised model cannot be moved once it is loaded.
        return kind.from_pretrained(name, device_map={"": choose_device(options.device)}, **trust)
