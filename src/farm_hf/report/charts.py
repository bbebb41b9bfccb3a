"""The report's pictures, as PNG data URLs. They use no global matplotlib state."""

import base64
import io
import warnings
from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.manifold import TSNE

from ..auditing import findings
from ..auditing.figures import StrengthChoice
from ..data.attributes import Attribute
from .wording import capitalised, metric_style

BEFORE, AFTER = "#9aa3ad", "#1f6fb2"
_MOST_IN_LEGEND = 20


def _one_line(name: str) -> str:
    return " ".join(name.split())[:40]


def plain_legend(axes: Axes, handles: list, names: list[str], **options: Any) -> None:
    """A legend whose names stay text: no mathematics for `$`, and `_x` is not dropped."""
    legend = axes.legend(handles, ["-"] * len(names), frameon=False, **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=_one_line(name), parse_math=False, usetex=False)


def png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return buffer.getvalue()


def data_url(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(png(figure)).decode()


def dot_chart(figures: Sequence[findings.Figure]) -> str:
    """A panel for each label and a row for each group, with each model's dot and interval."""
    labels = list(dict.fromkeys(each.label for each in figures))
    groups = list(dict.fromkeys(str(each.group) for each in figures))
    figure = Figure(figsize=(9, 1.0 + 0.34 * len(groups)), layout="constrained")
    panels = figure.subplots(1, len(labels), sharey=True, squeeze=False)[0]
    is_paired, handles = any(each.before for each in figures), {}
    for each in figures:
        axes, row = panels[labels.index(each.label)], groups.index(str(each.group))
        sides = ("before", each.before, BEFORE, -0.19), ("after", each.after, AFTER, 0.19)
        for name, estimate, colour, offset in sides:
            if estimate is not None:
                height = row + (offset if each.before else 0)
                axes.plot(estimate.interval, [height] * 2, color=colour, linewidth=2)
                (handles[name],) = axes.plot(estimate.value, height, "o", color=colour)
        if each.form.endswith("%"):
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    for axes, label in zip(panels, labels, strict=True):
        axes.set_title(fill(capitalised(label), 100 // len(labels)), fontsize=10, parse_math=False)
        axes.grid(axis="x", color="#e6e9ed")
        axes.locator_params("x", nbins=5)
    panels[0].set_yticks(range(len(groups)), map(_one_line, groups), parse_math=False)
    panels[0].set_ylim(len(groups) - 0.5, -0.5)
    if is_paired:
        figure.legend(handles.values(), handles, loc="outside right center", frameon=False)
    return data_url(figure)


def choice_chart(choice: StrengthChoice) -> str:
    figure = Figure(figsize=(9, 2.7), layout="constrained")
    axes, chosen = figure.subplots(), choice.strengths.index(choice.chosen)
    floor = choice.original - choice.max_loss * abs(choice.original)
    axes.axhline(choice.original, color=BEFORE, label="original")
    axes.axhline(floor, color="#b3261e", linestyle="--", linewidth=1, label="budget")
    axes.plot(choice.scores, "o-", color=AFTER, label="tried")
    if choice.lowest_scores:
        axes.plot(choice.lowest_scores, ":", color=AFTER, label="less its noise")
    axes.plot(chosen, choice.scores[chosen], "o", ms=15, mfc="none", mec="black", label="chosen")
    axes.set_xticks(range(len(choice.scores)), [f"{strength:g}" for strength in choice.strengths])
    axes.set(xlabel="strength", ylabel=metric_style(choice.metric)[0])
    axes.margins(y=0.15)
    figure.legend(loc="outside right center", frameon=False)
    return data_url(figure)


def curve_chart(curve: Sequence[findings.CurvePoint]) -> str:
    figure = Figure(figsize=(9, 2.9), layout="constrained")
    axes, plain = figure.subplots(), curve[0]
    gaps, accuracies = [100 * point.gap for point in curve], [point.accuracy for point in curve]
    axes.plot(gaps, accuracies, "o-", color=AFTER, label="rules")
    axes.plot(100 * plain.gap, plain.accuracy, "o", color=BEFORE, label="plain model")
    for point in (point for point in curve if point.chosen):
        ring: dict[str, Any] = {"ms": 15, "mfc": "none", "mec": "black"}
        axes.plot(100 * point.gap, point.accuracy, "o", label="chosen", **ring)
    axes.set(xlabel="gap expected on new rows, in points", ylabel="accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.margins(0.05, 0.15)
    figure.legend(loc="outside right center", frameon=False)
    return data_url(figure)


def embed(x: np.ndarray, seed: int) -> np.ndarray:
    if len(x) < 5 or x.shape[1] < 2 or not np.ptp(x, axis=0).any():
        return np.column_stack([x[:, 0], x[:, -1]])
    x = x - x.mean(0, dtype=np.float64)
    tsne = TSNE(perplexity=min(30, (len(x) - 1) / 3), max_iter=500, random_state=seed)
    return tsne.fit_transform(x / x.std())


def scatter_chart(points: list[np.ndarray], attribute: Attribute) -> str:
    """`points` is [after] or [after, before], each (n, 2)."""
    figure = Figure(figsize=(9, 3.7), layout="constrained")
    panels = figure.subplots(1, len(points), squeeze=False)[0]
    palette = colormaps["tab10" if len(attribute.groups) <= 10 else "tab20"]
    colours = palette(np.arange(len(attribute.groups)) % palette.N)
    titles = ["before", "after"] if len(points) > 1 else [""]
    for axes, xy, title in zip(panels, points[::-1], titles, strict=True):
        known = attribute.known
        axes.scatter(*xy[known].T, c=colours[attribute.codes[known]], s=10, linewidths=0, alpha=0.8)
        axes.set(title=title, xticks=[], yticks=[])
    names = list(attribute.groups[:_MOST_IN_LEGEND])
    handles = [axes.scatter([], [], color=colour) for colour in colours[: len(names)]]
    plain_legend(axes, handles, names, loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)
    return data_url(figure)


def history_chart(history: dict[str, list[float]]) -> str:
    columns = min(len(history), 4)
    rows = -(-len(history) // columns)
    figure = Figure(figsize=(9, 2.3 * rows), layout="constrained")
    for i, (name, values) in enumerate(history.items()):
        axes = figure.add_subplot(rows, columns, i + 1)
        axes.plot(np.linspace(0, 100, len(values) + 1)[1:], values, ".-", color=AFTER, markersize=2)
        axes.set_title(name.replace("_", " "), fontsize=10, parse_math=False)
        axes.set_xlabel("% of training", fontsize=9)
    return data_url(figure)


def tradeoff_chart(table: pd.DataFrame) -> Figure:
    """Worst probe against neighbours kept. Methods named "NAME 0.5", "NAME 1" form one curve."""
    panels = table.groupby("attribute", sort=False)
    figure = Figure(figsize=(1.6 + 4.2 * len(panels), 3.9), layout="constrained")
    for axes, (name, rows) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        parts = rows.method.str.extract(r"(?s)^(.*?)(?: ([\d.]+))?$")
        handles, names = [], []
        for family, points in rows.groupby(parts[0], sort=False):
            x, y = 100 * points.neighbours_kept, 100 * points.worst_probe
            handles += axes.plot(x, y, "o-")
            names.append(family)
            for setting, *place in zip(parts[1][points.index].fillna(""), x, y, strict=True):
                axes.annotate(
                    setting, tuple(place), (5, -10), textcoords="offset points", fontsize=8
                )
        handles.append(
            axes.axhline(100 * rows.chance.iloc[0], color="grey", linestyle="--", linewidth=1)
        )
        axes.set(
            xlabel="neighbours kept within groups (%)",
            ylabel="worst probe, balanced accuracy (%)",
            xlim=(0, 104),
        )
        axes.set_title(name, parse_math=False)
    plain_legend(axes, handles, [*names, "chance"], loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
