"""The runner: `python -m benchmarks --help`."""

import argparse
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning
from transformers import logging

from farm_hf import FaRMWarning
from farm_hf.cli.compare import load_transformer

from .data import DATA, HERE
from .real_sets import BERT, REAL_SETS
from .recipes import Run
from .registry import collected
from .results import Store


def main(arguments: list[str] | None = None) -> None:
    from .render import render

    recipes = collected("RECIPES") | (timings := collected("SYNTHETIC"))
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description="Runs what is not yet stored, then draws the tables and plots.",
    )
    parser.add_argument(
        "recipes", nargs="*", metavar="RECIPE", help=f"all, or any of: {', '.join(recipes)}"
    )
    parser.add_argument(
        "--results", type=Path, default=HERE / "results", help="where runs are stored"
    )
    parser.add_argument("--again", action="store_true", help="replace stored runs")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument(
        "--transformer",
        action="append",
        default=[],
        metavar="MODULE:NAME",
        help="another row for the erasing tables",
    )
    parser.add_argument("--encoder", default=BERT, help="the BERT for the paper's data sets")
    for name in REAL_SETS:
        parser.add_argument(
            f"--{name}", type=Path, metavar="PATH", help="run the paper's own data set"
        )
    options = parser.parse_args(arguments)
    names = list(recipes) if options.recipes == ["all"] else options.recipes
    if unknown := set(names) - set(recipes):
        parser.error(f"no recipe {', '.join(unknown)}; choose from {', '.join(recipes)}")
    if set(names) - set(timings) and not DATA.exists():
        parser.error(f"there is no data in {DATA}; set FARM_DATA (see benchmarks/README.md)")

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    others = {name.rpartition(":")[2]: load_transformer(name) for name in options.transformer}
    run = Run(Store(options.results, options.again), tuple(options.seeds), others)
    with warnings.catch_warnings():
        for category in (ConvergenceWarning, FaRMWarning):
            warnings.simplefilter("ignore", category)
        for name in names:
            recipes[name](run)
        for name, real_set in REAL_SETS.items():
            if path := getattr(options, name):
                real_set(run, path, options.encoder)
    render(run.store, into_docs=options.results == HERE / "results")


if __name__ == "__main__":
    main()
