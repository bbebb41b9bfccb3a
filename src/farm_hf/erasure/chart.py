"""Draws a comparison of erasers. It uses no global matplotlib state."""

import io
import warnings

import pandas as pd
from matplotlib.figure import Figure


def tradeoff_chart(table: pd.DataFrame) -> Figure:
    """Plot the worst probe against neighbours kept. "NAME 0.5" and "NAME 1" form one curve."""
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
    # The names are set afterwards, so that `$` starts no mathematics and `_x` is not dropped.
    blank = ["-"] * len(handles)
    legend = axes.legend(handles, blank, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    for text, name in zip(legend.get_texts(), [*names, "chance"], strict=True):
        text.set(text=" ".join(name.split())[:40], parse_math=False, usetex=False)
    return figure


def png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return buffer.getvalue()
