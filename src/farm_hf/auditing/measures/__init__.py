"""The core's measures. Each takes the evidence, and returns results that hold numbers only.

The measure `name` is the function `measure` in `name.py`. `report/rules/name.py` grades its
results, and `report/words/name.jinja` words them.
"""

# Findings of one grade are shown in this order, and the first question among them heads the page.
MEASURES = [
    "skill",
    "gaps",
    "finer_groups",
    "task_score",
    "recall",
    "worse_off",
    "trees",
    "by_group",
    "false_positives",
    "impact",
    "auc",
    "twins",
    "leakage",
    "bound",
    "matching",
    "geometry",
    "other_words",
]
# These are not even imported for predictions alone, since scikit-learn is slow to load.
ON_VECTORS = {"trees", "twins", "leakage", "matching", "geometry"}
