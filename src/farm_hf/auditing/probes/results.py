"""What the probes measure. The fields' names are keys of `report.json`."""

from dataclasses import dataclass

from ..estimates import Estimate, Interval


@dataclass(frozen=True)
class ProbeScore:
    """`flipped`: the probe was so wrong that the opposite of its answer is the better guess."""

    balanced_accuracy: float
    accuracy: float
    delta_f1: float
    flipped: bool = False
    r2: float | None = None


@dataclass(frozen=True)
class MDL:
    """Bits to send the groups given the vectors, beside the bits that their shares alone need."""

    bits: float
    prior_bits: float
    uniform_bits: float
    compression: float
    rows: int


@dataclass(frozen=True)
class GroupLeakage:
    """How well the worst probe tells one group from all others, or the groups within one label.

    `test_rows` are those of that group or, within a label, of its `smallest` group. `label_alone`
    is how well the task's label tells the group.
    """

    balanced_accuracy: float
    noise_floor: float
    test_rows: int
    interval: Interval
    chance: float | None = None
    smallest: str | None = None
    label_alone: float | None = None

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.balanced_accuracy, self.interval)

    @property
    def detected(self) -> bool:
        return self.balanced_accuracy > self.noise_floor


@dataclass(frozen=True)
class Leakage:
    """How well the attribute can be read. The headline is the worst probe's balanced accuracy.

    `noise_floor` is the permutation threshold: with no signal, fewer than one audit in twenty
    exceeds any of an attribute's thresholds.
    `accuracy` is the highest of any probe, to be read beside `majority_rate`. `delta_f1` is the
    paper's ΔF1: micro-averaged F1, which equals that accuracy, less the majority rate.
    `groups` are those that the headline tells apart; `against_rest` also has the smaller ones.
    A leakage within labels has each label's own in `by_label`.
    """

    worst_probe: str
    balanced_accuracy: float
    interval: Interval
    chance: float
    noise_floor: float
    accuracy: float
    majority_rate: float
    delta_f1: float
    probes: dict[str, ProbeScore]
    train_rows: int
    test_rows: int
    r2: float | None = None
    groups: list[str] | None = None
    against_rest: dict[str, GroupLeakage] | None = None
    by_label: dict[str, GroupLeakage] | None = None

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.balanced_accuracy, self.interval)

    @property
    def detected(self) -> bool:
        return self.balanced_accuracy > self.noise_floor


@dataclass(frozen=True)
class Pooled:
    """The worst probe's balanced accuracy on so many `pools`, of so many `rows` on average."""

    balanced_accuracy: float
    noise_floor: float
    pools: int
    rows: float

    @property
    def detected(self) -> bool:
        return self.balanced_accuracy > self.noise_floor
