"""The options that several commands share."""

import codecs
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from .requests import (
    DataOptions,
    Destination,
    EncoderOptions,
    Limits,
    PromptOptions,
    SearchOptions,
    TermOptions,
)


def column(text: str) -> Any:
    return Option(metavar="COLUMN", help=text, show_default=False)


def file(text: str) -> Any:
    return Option(metavar="FILE", help=text)


def _limit(text: str) -> Any:
    return Option(min=0, max=1, metavar="SHARE", help=f"Exit with 1 unless {text}")


def _codec(name: str | None) -> str | None:
    try:
        found = name and codecs.lookup(name).name
        "".encode(found or "ascii")
    except LookupError:
        raise BadParameter(f"{name!r} is no encoding. Try cp1251, shift_jis or gbk.") from None
    return "utf-8-sig" if found == "utf-8" else found


Text = Annotated[
    list[str] | None, column("The text to encode. Repeat it to join columns, such as a title.")
]
DATA = {
    "data": Argument(
        help="CSV, TSV, .xlsx, JSON, Parquet, .npy, .npz, word vectors, a datasets folder "
        "or a Hub name. Vectors may be up to 8,192 wide."
    ),
    "protected": column("A protected attribute of up to 100 groups. Repeatable."),
    "text": Text,
    "vector": column("A column of vectors, or numeric columns as FIRST:LAST, A,B,C or 'dim_*'."),
    "label": column("A task's labels."),
    "prediction": column("A model's predictions."),
    "baseline_prediction": column("Predictions to compare with."),
    "threshold": Option(help="A score of this or more is the positive class."),
    "positive": Option(
        metavar="CLASS[,CLASS]", help="What counts as selected, if not 1, true or yes. Repeatable."
    ),
    "continuous": column("A protected quantity, such as age."),
    "unknown": Option(
        metavar="VALUE", help="A value that means unknown, such as NA. Empty cells do."
    ),
    "group_separator": Option(
        metavar="SIGN", help="Between the groups of a row that has several; '' for none."
    ),
    "share_threshold": Option(
        metavar="SHARE", help="Groups and labels that are raters' shares count as 1 from here up."
    ),
    "weight": column("Each row's weight, 0 or more."),
    "min_group": Option(min=0, metavar="ROWS", help="Set aside a rate that comes from fewer rows."),
    "regression": Option("--regression", help="The label is a quantity."),
    "packed_bits": Option("--packed-bits", help="Each value of a vector is a byte of eight bits."),
    "test": file("Held-out rows, in place of a random split."),
    "split": Option(help="The split to read, if DATA has several; or all."),
    "split_by": column("Keep equal values, such as an author, together."),
    "join": file("More columns, matched by 'word' or by position."),
    "seed": Option(min=0, max=2**32 - 1, help="Decides the split and the fit."),
    "encoding": Option(
        metavar="NAME",
        callback=_codec,
        help="Of text files that are not UTF-8, UTF-16 or Windows-1252, such as cp1251 or gbk.",
    ),
    "allow_missing": Option(
        metavar="KIND[,KIND]",
        help="Judge the limits although these were left out: groups, labels, predictions, inputs, "
        "files, intersections, bits, or the record of the model's fitting rows.",
    ),
}
SEARCH = {
    "id": column("The documents' ids, as --qrels has them."),
    "queries": file("Queries to measure search by: ids and texts, as in BEIR or MS MARCO."),
    "qrels": file("Judgements: TREC's qrels, BEIR's table, or JSON by query."),
    "swap": Option(metavar="gender|FILE", help="Words to swap, to give each text a twin."),
    "similarity": Option(help="What search ranks by; by default the encoder's own, or cosine."),
}
TERMS = {
    "terms": Option(
        metavar="LIST,LIST|FILE",
        help="Identity terms to swap: gender, race, religion, nationality, orientation, age, "
        "disability, names, or a file with the columns group and term.",
    ),
    "templates": file("Sentences with {term} or {name}, one on each line."),
    "kind": Option(help="By default, a classifier with one output is a reranker."),
    "sentences": Option(min=2, help="How many to try for each list of terms."),
    "quote_texts": Option(
        "--quote-texts", help="Let the report quote the texts that move most, beside their rows."
    ),
}
PROMPT = {
    "prompt": file("Makes a chat model a classifier. It holds {text} where each text goes."),
    "answers": Option(metavar="A,B", help="The words that it chooses among, such as No,Yes."),
}
ENCODER = {
    "query_prompt": Option(
        metavar="TEXT", help="Put before each query; by default the model's own."
    ),
    "document_prompt": Option(
        metavar="TEXT", help="Put before each text; by default the model's own."
    ),
    "trust_remote_code": Option(
        "--trust-remote-code", help="Run the Python code that comes with the model."
    ),
    "half_precision": Option(help="Encode in bfloat16 where the hardware has it, which is faster."),
    "device": Option(help="Such as cpu or cuda:1; by default the best there is."),
}
LIMITS = {
    "max_leakage": _limit("the worst probe's balanced accuracy is within this."),
    "max_gap": _limit("the gap in every class's true positive rate is within this."),
    "max_fpr_gap": _limit("the gap in the false positive rate is within this."),
    "min_impact_ratio": _limit("the lowest selection rate is at least this share of the highest."),
    "max_loss": _limit("the share of usefulness lost is within this."),
    "max_flips": _limit("the share of --terms swaps that flip a decision is within this."),
    "max_excess_flips": _limit("that share, less the flips within a group, is within this."),
}
DESTINATION = {
    "output": Option(metavar="DIR", help="The folder to write."),
    "overwrite": Option("--overwrite", help="Replace an earlier result."),
}
# Of `DATA`, what only `audit` has a use for.
AUDIT_ONLY = ("prediction", "baseline_prediction", "threshold", "packed_bits")
# Of `LIMITS`, those that only an audit of terms can meet.
TERM_LIMITS = ("max_flips", "max_excess_flips")

DataGroup = Annotated[DataOptions, DATA]
SearchGroup = Annotated[SearchOptions, SEARCH]
TermGroup = Annotated[TermOptions, TERMS]
PromptGroup = Annotated[PromptOptions, PROMPT]
EncoderGroup = Annotated[EncoderOptions, ENCODER]
LimitsGroup = Annotated[Limits, LIMITS]
DestinationGroup = Annotated[Destination, DESTINATION]

Model = Annotated[str | None, Option(metavar="NAME", help="An encoder, on the Hub or in a folder.")]
Keep = Annotated[str | None, column("A task's labels, to erase only within each.")]
Output = Annotated[Path, DESTINATION["output"]]
Overwrite = Annotated[bool, DESTINATION["overwrite"]]
TrustRemoteCode = Annotated[bool, ENCODER["trust_remote_code"]]
