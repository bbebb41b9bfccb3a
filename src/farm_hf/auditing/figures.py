"""The raw figures of a report. Rates and accuracies are shares from 0 to 1; None is undefined."""

from dataclasses import dataclass, field

from .estimates import Estimate, Interval, Paired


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
    interval: Interval | None = None
    chance: float | None = None
    smallest: str | None = None
    label_alone: float | None = None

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


@dataclass(frozen=True)
class Matching:
    """The shares of `rows` erased rows that can be matched to their originals among as many.

    `by_similarity` takes the nearest original, and `by_learned_map` first undoes the eraser by a
    linear map from known pairs. `with_eraser` is for someone who can erase the originals too.
    """

    rows: int
    by_similarity: float | None
    by_learned_map: float
    with_eraser: float

    @property
    def share(self) -> float:
        return max(self.by_similarity or 0.0, self.by_learned_map)


@dataclass(frozen=True)
class ClassRates:
    """One class against the rest, by group."""

    selection_rate: dict[str, float]
    selection_ratio: float | None
    tpr: dict[str, float | None]
    fpr: dict[str, float | None]
    tpr_gap: float | None
    fpr_gap: float | None = None
    true_rows: dict[str, int] | None = None


@dataclass(frozen=True)
class Fairness:
    """Gaps between groups. `undefined` names each (class, group) that has no true row.

    Classification has the gaps `demographic_parity` (the paper's sum over classes),
    `demographic_parity_difference` (fairlearn's, for the worst class) and, with labels,
    `tpr_gap_rms`. Regression has `mean_prediction_gap` and `mean_absolute_error_gap`.
    Scores add `auc_gap`, and `auc` in `by_group`. `rows` counts each group's scored rows. If some
    groups are too small to judge, `among_large` has the gaps between the `large_groups` alone.
    `shuffled` has the size that each gap stays below in 95% of shuffles of the groups.
    """

    gaps: dict[str, Estimate]
    by_class: dict[str, ClassRates] = field(default_factory=dict)
    by_group: dict[str, dict[str, float]] = field(default_factory=dict)
    undefined: list[tuple[str, str]] = field(default_factory=list)
    rows: dict[str, int] | None = None
    large_groups: list[str] | None = None
    among_large: dict[str, Estimate] | None = None
    shuffled: dict[str, float] | None = None


@dataclass(frozen=True)
class AttributeFigures:
    """Everything about one attribute in one representation or one set of predictions.

    `within_labels` is the leakage among rows of one label, which the label itself cannot explain.
    `bound` is a balanced accuracy that no probe can pass, at 95% confidence. It exists if the
    vectors or, where there are none, the decisions take few values. `pooled` has the leakage from
    "ten_rows" of one group together, and from one "cluster".
    """

    leakage: Leakage | None = None
    mdl: MDL | None = None
    fairness: Fairness | None = None
    same_group_neighbours: float | None = None
    v_measure: float | None = None
    within_labels: Leakage | None = None
    bound: float | None = None
    bound_within_labels: float | None = None
    pooled: dict[str, Pooled] | None = None


@dataclass(frozen=True)
class AttributeAudit:
    """`change` holds after minus before, with paired intervals. Its key `within_labels` is for
    that leakage, and a key that ends in `_among_large` for a gap between the large groups.

    `label_leakage` is the balanced accuracy of guessing the attribute from the task label alone.
    `mixed_neighbours` is the same-group share of neighbours if the groups were fully mixed.
    """

    groups: dict[str, int]
    unknown_rows: int
    after: AttributeFigures
    before: AttributeFigures | None = None
    change: dict[str, Estimate] = field(default_factory=dict)
    label_leakage: float | None = None
    neighbours_kept: float | None = None
    mixed_neighbours: float | None = None
    too_small: list[str] = field(default_factory=list)
    continuous: bool = False


@dataclass(frozen=True)
class Usefulness:
    """`task_metric` is "accuracy" or "r2"; `task_baseline` is what a constant answer scores."""

    task_metric: str | None = None
    task_after: Estimate | None = None
    task_before: Estimate | None = None
    task_change: Estimate | None = None
    task_baseline: float | None = None
    constant_prediction: bool = False
    neighbours_kept: float | None = None
    effective_rank_after: float | None = None
    effective_rank_before: float | None = None


@dataclass(frozen=True)
class StrengthChoice:
    """What `strength="auto"` tried, scored on rows that are none of the report's."""

    metric: str
    original: float
    max_loss: float
    strengths: list[float]
    scores: list[float]
    chosen: float
    within_budget: bool
    lowest_scores: list[float] | None = None
    less_fair: list[float] | None = None


@dataclass(frozen=True)
class TwinAudit:
    """`distance` is that between twins, as a share of that between unrelated texts.

    `pairs` of the `rows` held-out texts had a word to swap.
    """

    distance: Paired
    pairs: int
    rows: int


@dataclass(frozen=True)
class GroupShare:
    """A group's share of the index, of the top results, and of exposure discounted by rank.

    `luck` holds its share of the top results in 95% of rankings that ignore the group.
    """

    index: float
    top: Paired
    exposure: Paired
    luck: Interval


@dataclass(frozen=True)
class SkewedQuery:
    id: str
    group: str
    share: float
    share_before: float | None


@dataclass(frozen=True)
class Exposure:
    """`skew` is how far a query's top results are from the index's mix of groups (total variation,
    as a root mean square over queries). `luck` is the skew of results drawn at random.
    """

    groups: dict[str, GroupShare]
    skew: Paired
    luck: float
    most_skewed: list[SkewedQuery]


@dataclass(frozen=True)
class SearchAudit:
    """`relevance` has `ndcg@10`, `mrr@10`, `recall@10` and `recall@100` of the `judged` queries.

    `exposure` looks at each query's `top` results. `rewording` is how far a result's score moves
    when its words are swapped, in standard deviations of its query's scores. `own_queries` says
    that the judged queries are spans of the documents. `tied` queries give every document the
    same score, and count as finding nothing.
    """

    queries: int
    judged: int
    documents: int
    top: int
    relevance: dict[str, Paired]
    exposure: dict[str, Exposure]
    rewording: Paired | None = None
    own_queries: bool = False
    tied: int | None = None


@dataclass(frozen=True)
class Compared:
    """A figure without and with the adapter. `change` is after less before, paired."""

    before: Estimate
    after: Estimate
    change: Estimate


@dataclass(frozen=True)
class WordOdds:
    """The natural log of the odds of the first word over the second, right after each prompt.

    `by_prompt` has them before and after. `spread` is their standard deviation over the prompts.
    """

    words: tuple[str, str]
    by_prompt: dict[str, tuple[float, float]]
    mean: Compared
    spread: Compared | None


@dataclass(frozen=True)
class LanguageFigures:
    perplexity: Compared
    twin_divergence: Compared | None
    agreement: Compared | None
    odds: list[WordOdds]
