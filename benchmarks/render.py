"""Draws the stored runs as Markdown tables and plots, and puts them into the docs."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from farm_hf.erasure.chart import png, tradeoff_chart

from .data import HERE
from .registry import collected
from .results import Store

PAGES = [HERE.parent / "README.md", *HERE.parent.glob("docs/*.md"), *HERE.glob("tables/*.md")]
# Each figure's heading and format; "%" is a share shown in points. Other modules add theirs.
COLUMNS = {
    "worst": ("worst probe", "%"),
    "chance": ("chance", "%"),
    "majority": ("majority", "%"),
    "plain_probes": ("six stock probes", "%"),
    "paper_probe": ("paper's probe", "%"),
    "delta_f1": ("ΔF1", "%"),
    "r2": ("R²", ".3f"),
    "mdl": ("MDL", ".2f"),
    "kept": ("kept", "%"),
    "second": ("second attribute", "%"),
    "crossed": ("intersection", "%"),
    "task": ("task", "%"),
    "task_f1": ("task F1", "%"),
    "demographic_parity": ("DP", ".3f"),
    "tpr_gap_rms": ("TPR gap", "%"),
    "rank": ("effective rank", ".1f"),
    "matrix_rank": ("rank", ".0f"),
    "v_measure": ("V-measure", "%"),
    "simlex999": ("SimLex", ".3f"),
    "wordsim353": ("WordSim", ".3f"),
    "mturk771": ("MTurk", ".3f"),
    "pos_f1": ("tagging F1", "%"),
    "sentiment": ("sentiment", "%"),
    "ours_ms": ("ours, ms", ".2f"),
    "plain_ms": ("plain, ms", ".0f"),
    "faster": ("times faster", ".1f"),
    "over_bare": ("ours / bare algebra", ".2f"),
    "plain_s": ("plain, s", ".1f"),
    "ours_s": ("ours, s", ".1f"),
    "paper_s": ("paper, s", ".1f"),
    "weave_s": ("weave, s", ".1f"),
    "share": ("ours / plain", ".2f"),
    "paper_faster": ("paper, times faster", ".1f"),
    "weave_faster": ("weave, times faster", ".1f"),
    "tenth_s": ("100,000 rows, s", ".0f"),
    "map_s": ("million, mapped, s", ".0f"),
    "tenfold": ("ratio", ".1f"),
    "map_mb": ("mapped, MB", ".0f"),
    "table_s": ("million, table, s", ".0f"),
    "table_mb": ("table, MB", ".0f"),
    "step": ("step / plain", ".2f"),
    "cached_step": ("16 × 16 step / plain", ".2f"),
    "plain_mb": ("plain 16, MB", ".0f"),
    "ours_mb": ("16 × 16, MB", ".0f"),
    "memory": ("memory / plain", ".2f"),
}
# The figures whose standard deviation over seeds is shown beside their mean.
_WITH_SPREAD = re.compile(
    r"^(worst|within_labels|skew|wording|demographic_parity)$|(^|_)(gap|spread)(_|$)"
)
_MARKED = re.compile(
    r"(<!-- table (\w+):? ?([\w ]*)(?:; (.*?))? -->\n).*?(<!-- end -->)", re.DOTALL
)


def runs(store: Store, experiment: str) -> tuple[pd.DataFrame, list[str]]:
    """A row for each run, and the keys that tell its settings apart."""
    records = store.records(experiment)
    keys = [key for key in (records[0]["key"] if records else ()) if key != "seed"]
    return pd.DataFrame([record["figures"] | record["key"] for record in records]), keys


def table(
    store: Store, experiment: str, columns: list[str] | None = None, only: str | None = None
) -> str:
    """Means over seeds. Gaps and the worst probe also have their standard deviation.

    `only` chooses rows, as in "data=dialect; method=original|LEACE".
    """
    frame, keys = runs(store, experiment)
    for condition in only.split("; ") if only and not frame.empty else ():
        key, values = condition.split("=", 1)
        frame = frame[frame[key].astype(str).isin(values.split("|"))]
        keys = keys if "|" in values else [each for each in keys if each != key]
    if frame.empty:
        return "Not run.\n"
    if "accuracy" in frame:
        frame["delta_f1"] = frame.accuracy - frame.majority
    known = collected("COLUMNS")
    columns = [name for name in columns or known if name in frame]
    seeds = ["seeds"] if "seed" in frame else []
    lines = [[*keys, *seeds, *(known[name][0] for name in columns)]]
    lines.append(["---"] * len(keys) + ["--:"] * len(seeds + columns))
    if len(keys) > 1 and keys[-1] == "method":
        frame = frame.sort_values(keys[:-1], kind="stable")
    for values, rows in frame.groupby(keys, sort=False):
        cells = [_cell(rows[name], known[name][1]) for name in columns]
        lines.append([*map(str, values), *[str(len(rows))] * len(seeds), *cells])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _cell(values: pd.Series, form: str) -> str:
    spread = _WITH_SPREAD.search(str(values.name))
    values, form = (100 * values, ".1f") if form == "%" else (values, form)
    if values.isna().all():
        return ""
    return f"{values.mean():{form}}" + (
        f" ± {values.std():{form}}" if spread and values.count() > 1 else ""
    )


def tradeoff(store: Store) -> Figure | None:
    curve, panels = runs(store, "strengths")[0], []
    for experiment, title in (
        ("word_vectors", "GloVe, gender"),
        ("passages", "MiniLM on GAP, gender"),
    ):
        main = runs(store, experiment)[0]
        if main.empty or curve.empty:
            return None
        extra = curve[(curve.data == experiment) & (curve.seed == curve.seed.iloc[0])]
        rows = pd.concat([main[main.seed == curve.seed.iloc[0]], extra]).replace(
            {"method": {"weave": "weave 1"}}
        )
        # The self-tuned INLP has no number of rounds to show, but belongs on the same curve.
        family = rows.method.str.split().str[0]
        panels.append(
            rows.assign(attribute=title, family=family).sort_values(
                ["family", "kept"], ascending=False
            )
        )
    return tradeoff_chart(
        pd.concat(panels, ignore_index=True).rename(
            columns={"worst": "worst_probe", "kept": "neighbours_kept"}
        )
    )


def before_after(store: Store) -> Figure | None:
    """The README's picture: each dialect's errors, with a dot for each seed."""
    frame = runs(store, "every_layer")[0]
    frame = frame if frame.empty else frame[frame.data == "dialect"]
    if frame.empty or not {"plain", "default"} <= set(frame.method):
        return None
    figure = Figure(figsize=(7.5, 2.1), layout="constrained")
    titles = {
        "flagged": "Harmless posts flagged",
        "missed": "Abusive posts missed",
    }
    models = (("plain", "Trainer", "#9aa3ad", -0.19), ("default", "FaRMTrainer", "#1f6fb2", 0.19))
    dialects = {"aae": "African American\nEnglish", "white": "white-aligned\nEnglish"}
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (error, title) in zip(panels, titles.items(), strict=True):
        for method, name, colour, offset in models:
            rates = 100 * frame[frame.method == method][[f"{error}_{each}" for each in dialects]]
            places = np.arange(len(dialects)) + offset
            axes.barh(places, rates.mean(), 0.36, color=colour, label=name)
            axes.plot(rates.to_numpy().T, places, ".", color="black", markersize=2.5)
            for place, (_, seeds) in zip(places, rates.items(), strict=True):
                axes.text(seeds.max() + 0.6, place, f"{seeds.mean():.0f}%", va="center", size=9)
        axes.set_title(title, fontsize=10)
        axes.set(xticks=[], xmargin=0.15)
    panels[0].set_yticks(range(len(dialects)), dialects.values())
    panels[0].invert_yaxis()
    panels[1].legend(frameon=False, loc="upper right")
    return figure


def panels_of(items: list) -> tuple[Figure, list]:
    figure = Figure(figsize=(2.4 * len(items), 2.5), layout="constrained")
    return figure, list(zip(figure.subplots(1, len(items), squeeze=False)[0], items, strict=True))


def tsne(store: Store) -> Figure | None:
    records = [record for record in store.records("word_vectors") if "tsne" in record["figures"]]
    if not records:
        return None
    figure, panels = panels_of(records)
    for axes, record in panels:
        x, y, group = np.array(record["figures"]["tsne"]).T
        axes.scatter(x, y, c=np.array(["tab:red", "tab:blue", "silver"])[group.astype(int)], s=6)
        axes.set(title=record["key"]["method"], xticks=[], yticks=[])
    return figure


def losses(store: Store) -> Figure | None:
    wanted = {"word_vectors": ("paper", "weave"), "constrained": ("paper", "balanced")}
    curves = [
        (f"{experiment.replace('_', ' ')}: {record['key']['method']}", record["figures"]["history"])
        for experiment, methods in wanted.items()
        for record in store.records(experiment)
        if record["key"]["method"] in methods and "history" in record["figures"]
    ]
    if not curves:
        return None
    figure, panels = panels_of(curves)
    for axes, (title, history) in panels:
        for name in (name for name in history if name != "loss"):
            axes.plot(
                np.linspace(0, 100, len(history[name])), history[name], label=name.replace("_", " ")
            )
        axes.set(xlabel="% of training")
        axes.set_title(title, fontsize=10)
        axes.legend(frameon=False, fontsize=7)
    return figure


def render(store: Store, into_docs: bool) -> None:
    """The project's own results go into its pages, and any others beside their runs."""
    for draw in (before_after, tradeoff, tsne, losses):
        pages = HERE.parent / "docs" if draw is before_after else HERE / "tables"
        folder = pages / "images" if into_docs else store.folder
        if figure := draw(store):
            Path(folder, f"{draw.__name__}.png").write_bytes(png(figure))
    if into_docs:
        for page in PAGES:
            page.write_text(filled(page.read_text(), store))
    else:
        names = sorted(path.stem for path in store.folder.glob("*.jsonl"))
        (store.folder / "tables.md").write_text(
            "\n".join(f"## {name}\n\n{table(store, name)}" for name in names)
        )


def filled(text: str, store: Store) -> str:
    """`text` with a fresh table after each `<!-- table EXPERIMENT: COLUMNS; ONLY -->`."""
    return _MARKED.sub(
        lambda mark: mark[1] + table(store, mark[2], mark[3].split(), mark[4]) + mark[5], text
    )
