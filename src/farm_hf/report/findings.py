"""A graded and worded result. The verdict, the limits, the page and the card read only these."""

from dataclasses import dataclass, field
from typing import Literal

from ..auditing.estimates import Estimate, Sample

# From the worst news to the best.
GRADES = ("harm", "warning", "undecided", "good", "unmeasured")
Grade = Literal["harm", "warning", "undecided", "good", "unmeasured"]
Topic = Literal["usefulness", "gap", "leakage"]
# An answer decides the headline, and a caveat qualifies it. A detail stays below the first screen
# unless it is a harm or misses a limit.
Role = Literal["answer", "caveat", "detail"]


@dataclass(frozen=True)
class Figure:
    """One number, with the original's and the paired change if there is an original.

    `form` is its format, and `beside` says what to compare it with. A figure with a `name` also
    goes into the model card's metadata.
    """

    label: str
    after: Estimate
    before: Estimate | None = None
    change: Estimate | None = None
    form: str = ".1%"
    beside: str = ""
    name: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class LineChart:
    """A line to draw through `points`, such as the settings that a fit chose among.

    `marks` are points to name, and `levels` are heights to name.
    """

    x_label: str
    y_label: str
    points: list[tuple[float, float]]
    marks: dict[str, tuple[float, float]] = field(default_factory=dict)
    levels: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Check:
    """A figure that `limit` covers. The limit is met if the whole interval lies within it.

    Attributes:
        figure: Without one the limit cannot be met, and `reason` says why.
        allowance: What is added to the limit.
        set_aside: The check fails only if its whole interval lies beyond the limit.
        can_set_aside: `min_group` applies to its samples.
        span: The most that one row can move the figure, in the figure's units.
        missing: The kinds of data that were left out. The interval is then the worst case.
        population: How many rows the samples were drawn from at random, if they are a subsample.
    """

    limit: str
    subject: str
    figure: Estimate | None
    samples: list[Sample] = field(default_factory=list)
    reason: str = ""
    allowance: float = 0.0
    set_aside: bool = False
    can_set_aside: bool = False
    span: float = 1.0
    missing: tuple[str, ...] = ()
    population: int = 0


@dataclass(frozen=True)
class Finding:
    """One thing that a measure found, about one attribute or about the whole model.

    Attributes:
        headline: The answer for anyone, without a full stop.
        summary: Its figures, in a sentence or two. `detail` goes on for specialists.
        figures: The first is the one that the headline is about.
        tables: Figures by title, with a row for each `group` and a column for each `label`.
        picture: Figures to draw, with a row for each `group` and a panel for each `label`.
        curves: Lines to draw among its figures.
        question: What a user with this job asks, for the top of the page.
        gain: It is clearly better than the original.
        cost: It is a harm that a fairer model may be worth.
        advisory: In format 3, a harm that fails a build only through its own `checks`.
        case: The name of the rule that graded it.
        remedy: The next step if this is the worst harm, whatever the job.
        claim: The headline's words for its gain, in place of "Fairer" or "Less revealing"; or for
            usefulness that held, in place of "still as useful".
        only_for_limits: The page leaves it out unless it is a harm or one of its limits is given.
    """

    measure: str
    topic: Topic
    grade: Grade
    headline: str
    summary: str = ""
    detail: str = ""
    attribute: str | None = None
    figures: list[Figure] = field(default_factory=list)
    tables: dict[str, list[Figure]] = field(default_factory=dict)
    picture: list[Figure] = field(default_factory=list)
    curves: list[LineChart] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    role: Role = "answer"
    question: str = ""
    gain: bool = False
    cost: bool = False
    advisory: bool = False
    case: str = ""
    remedy: str = ""
    claim: str = ""
    only_for_limits: bool = False

    @property
    def short(self) -> str:
        return f"{self.headline}. {self.summary}".strip()

    def __str__(self) -> str:
        return f"{self.short} {self.detail}".strip()
