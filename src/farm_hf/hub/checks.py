"""The fixed input whose outputs a card or a graph quotes, so that a server can be checked."""

from typing import Any

# Cards quote its vector, so it never changes. It is marked for gender, age and family.
CHECK_SENTENCE = "She is a young mother, and her sister works as a doctor."
CHECK_VALUES = 5


def first_values(vector: Any) -> list[float]:
    return [round(float(value), 6) for value in vector[:CHECK_VALUES]]
