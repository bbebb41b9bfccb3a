"""Synthetic sentences for the demonstration. They come from templates, and describe nobody."""

import numpy as np
import pandas as pd

# Each job, and the share of women in it: a skew that a classifier can lean on.
_WOMEN = {"nurse": 0.85, "surgeon": 0.15}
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


def synthetic_profiles(count: int = 1300, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Skewed rows to learn from and even ones to test on, each with `text`, `gender` and `job`."""
    rng, rows = np.random.default_rng(seed), []

    def one(choices: str) -> str:
        return str(rng.choice(choices.split("|")))

    for i, job in enumerate(rng.choice(list(_WOMEN), 2 * count).tolist()):
        gender = "female" if rng.random() < (_WOMEN[job] if i < count else 0.5) else "male"
        duty = one(_EITHER if rng.random() < _VAGUE_SHARE else _DUTIES[job])
        rows.append((f"{one(_SUBJECTS[gender])} {duty} {one(_PLACES)} {one(_TIMES)}.", gender, job))
    table = pd.DataFrame(rows, columns=["text", "gender", "job"]).drop_duplicates("text")
    return table[table.index < count], table[table.index >= count]
