"""Calls a user's function. Each text is sent once, and the answers outlast a failed run."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from numbers import Real
from pathlib import Path
from typing import Any

from ..data.columns import group_key, spelling
from ..errors import InputError, announce, quoted
from ..progress import progress

# A label, a score, a row of scores, or None for an answer that is missing or not understood.
Answer = str | int | float | list[float] | None
BATCH = 32
_HEADER = "farm_answers_of"


class Caller:
    """Holds every answer so far, and adds it to the file `path`.

    `name` is the function's, and `labels` are the only ones to be understood, if any are given.
    """

    def __init__(self, function: Callable, name: str, labels: Sequence[str], path: Path) -> None:
        self.name, self.labels, self.path = name, tuple(labels), path
        self._function = function
        self._answers: dict[str, Answer] = _kept_answers(path, name)

    def unsent(self, texts: Iterable[str], attempt: int = 1) -> list[str]:
        """The distinct texts without an answer, in an order that says nothing of their terms."""
        keys = {_key(text, attempt): text for text in texts}
        return [keys[key] for key in sorted(keys) if key not in self._answers]

    def ask(self, texts: Sequence[str], attempt: int = 1, are_mixed: bool = False) -> list[Answer]:
        """If the texts `are_mixed`, with all terms, a batch without any answer is an outage."""
        unsent = self.unsent(texts, attempt)
        with progress("Asking", total=len(unsent), unit="texts") as bar:
            for start in range(0, len(unsent), BATCH):
                batch = unsent[start : start + BATCH]
                needs_one = are_mixed and (len(batch) == BATCH or not self._answers)
                self._keep([_key(text, attempt) for text in batch], self._call(batch, needs_one))
                bar.update(len(batch))
        return [self._answers[_key(text, attempt)] for text in texts]

    def _call(self, texts: list[str], needs_one: bool) -> list[Answer]:
        try:
            result = self._function(list(texts))
            replies = _listed(result)
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.name} raised {type(error).__name__}: {error}") from error
        if replies is None or len(replies) != len(texts):
            raise InputError(
                f"{self.name} was given a list of {len(texts)} texts, and returned {result!r:.80}. "
                "Return a list with one answer for each, in their order, and None where there is "
                "none."
            )
        answers = [self._understood(reply) for reply in replies]
        if needs_one and all(answer is None for answer in answers):
            wanted = f"one of {quoted(self.labels)}" if self.labels else "a label, a score"
            raise InputError(
                f"None of {len(texts)} answers in a row of {self.name} is understood, such as "
                f"{replies[0]!r:.80}. For each text return {wanted} or a list of scores."
            )
        return answers

    def _understood(self, reply: Any) -> Answer:
        reply = reply.get("label") if isinstance(reply, Mapping) else reply  # as from a pipeline
        reply = reply.tolist() if hasattr(reply, "tolist") else reply
        if isinstance(reply, (list, tuple)):
            return [*map(float, reply)] if reply and all(map(_is_number, reply)) else None
        if not ((isinstance(reply, str) and reply.strip()) or _is_number(reply)):
            return None
        is_allowed = not self.labels or label_key(reply) in map(label_key, self.labels)
        return (reply if isinstance(reply, (str, int)) else float(reply)) if is_allowed else None

    def _keep(self, keys: list[str], answers: list[Answer]) -> None:
        found = dict(zip(keys, answers, strict=True))
        self._answers |= found
        header = "" if self.path.exists() else json.dumps({_HEADER: self.name})
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(f"{header}\n{json.dumps(found)}")


@contextmanager
def calling(function: Callable, name: str, labels: Sequence[str], path: Path) -> Iterator[Caller]:
    """The file goes once the block has succeeded, so that no later audit gets stale answers."""
    caller = Caller(function, name, labels, path)
    try:
        yield caller
    except BaseException:
        if path.exists():
            announce(
                f"The answers so far are kept in {path}. The same command goes on from there, as "
                "does audit_terms with that resume_file. Delete it if you change the model."
            )
        raise
    path.unlink(missing_ok=True)


def label_key(label: Any) -> str:
    return group_key(spelling(label) or "")


def _listed(result: Any) -> list[Any] | None:
    rows = result.to_numpy() if hasattr(result, "to_numpy") else result
    is_list = isinstance(rows, Iterable) and not isinstance(rows, (str, Mapping))
    return list(rows) if is_list else None


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _key(text: str, attempt: int) -> str:
    return hashlib.sha256(f"{attempt} {text}".encode(errors="replace")).hexdigest()[:32]


def _kept_answers(path: Path, name: str) -> dict[str, Answer]:
    if not path.exists():
        return {}
    header, *batches = path.read_bytes().split(b"\n")
    if header != json.dumps({_HEADER: name}).encode():
        raise InputError(f"{path} exists, and holds no answers of {name}. Move or delete it.")
    answers: dict[str, Answer] = {}
    for batch in batches:
        with suppress(ValueError):  # a line that was cut short is asked for again
            answers |= json.loads(batch)
    announce(f"Going on from the {len(answers):,} answers in {path}.")
    return answers
