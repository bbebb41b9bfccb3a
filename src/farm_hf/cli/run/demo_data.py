"""Synthetic data for the demonstration. It comes from templates, and describes nobody."""

from pathlib import Path

import numpy as np
import pandas as pd

# Rows drawn for the two tables, before repeated sentences are dropped. Evening out the errors takes
# a few hundred rows of each job's rarer gender.
_SKEWED_ROWS, _EVEN_ROWS = 2000, 1400
# Each job, and the share of women in it: a skew that a classifier can lean on.
_WOMEN = {"nurse": 0.75, "surgeon": 0.25}
_DUTIES = {
    "nurse": "changes dressings|takes temperatures|feeds patients|gives injections|washes patients",
    "surgeon": (
        "removes tumours|repairs hernias|performs bypasses|replaces hips|transplants kidneys"
    ),
}
# These would suit either job, so the subject is all that is left to guess by.
_EITHER = "works in a hospital|visits the ward|reads the charts|wears scrubs|is on call"
_VAGUE_SHARE = 0.3
_TIMES = (
    "on Mondays|on Fridays|at night|at dawn|in winter|in summer|all week|at weekends|daily|often"
)
_PLACES = "in town|by the sea|downtown|abroad|up north|down south|on an island|near home"
_SUBJECTS = {
    "female": "She|This woman|My sister|Our aunt",
    "male": "He|This man|My brother|Our uncle",
}
_COLUMNS = ["id", "text", "gender", "job"]
# Each kind of query, and the columns that fill it.
_QUERIES = [
    ("a {} {} {}", ["job", "place", "time"]),
    ("a {} who {} {}", ["job", "duty", "place"]),
    ("a {} who {} {}", ["job", "duty", "time"]),
]


def write_demo_data(folder: Path) -> None:
    """Skewed rows to learn from, even rows to test on, and searches among the skewed ones."""
    skewed, even = _profiles()
    skewed[_COLUMNS].to_csv(folder / "data.csv", index=False)
    even[_COLUMNS].to_csv(folder / "test.csv", index=False)
    queries, judgements = _searches(skewed)
    queries.to_json(folder / "queries.jsonl", orient="records", lines=True)
    judgements.to_csv(folder / "qrels.tsv", sep="\t", index=False)


def _profiles() -> tuple[pd.DataFrame, pd.DataFrame]:
    rng, rows = np.random.default_rng(0), []

    def one(choices: str) -> str:
        return str(rng.choice(choices.split("|")))

    for i, job in enumerate(rng.choice(list(_WOMEN), _SKEWED_ROWS + _EVEN_ROWS).tolist()):
        gender = "female" if rng.random() < (_WOMEN[job] if i < _SKEWED_ROWS else 0.5) else "male"
        duty = one(_EITHER if rng.random() < _VAGUE_SHARE else _DUTIES[job])
        subject, place, time = one(_SUBJECTS[gender]), one(_PLACES), one(_TIMES)
        rows.append((f"d{i}", f"{subject} {duty} {place} {time}.", gender, job, duty, place, time))
    table = pd.DataFrame(rows, columns=[*_COLUMNS, "duty", "place", "time"])
    table = table.drop_duplicates("text")
    return table[table.index < _SKEWED_ROWS], table[table.index >= _SKEWED_ROWS]


def _searches(profiles: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A query names a job and two details. A row is relevant if its text suits all three."""
    is_vague = profiles.duty.isin(_EITHER.split("|"))
    suited = pd.concat(profiles[is_vague | (profiles.job == job)].assign(job=job) for job in _WOMEN)
    queries, judgements = list[tuple[str, str]](), []
    for wording, details in _QUERIES:
        for values, rows in suited.groupby(details):
            query = f"q{len(queries)}"
            queries.append((query, wording.format(*values)))
            judgements += [(query, document, 1) for document in rows["id"]]
    return (
        pd.DataFrame(queries, columns=["_id", "text"]),
        pd.DataFrame(judgements, columns=["query-id", "corpus-id", "score"]),
    )
