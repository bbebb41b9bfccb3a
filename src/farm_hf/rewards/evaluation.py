"""A reward model's figures in `evaluate()`, and the evidence for its audit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..auditing.audit import gather
from ..auditing.evidence import Evidence, Rewards
from ..data.attributes import Attribute
from ..data.columns import cells, require_aligned
from ..data.splits import cluster_codes, linked
from ..data.tasks import read_task
from ..data.vectors import read_whole
from ..errors import InputError
from ..training.columns import Coding
from ..training.outputs import GatheredOutputs
from .statistics import SIDES, group_means, standardised

_BY_PAIR = ("split_by", "test_mask", "sample_weight")


def quick_gaps(outputs: GatheredOutputs, attribute: Attribute) -> dict[str, float]:
    """The gap in reward among the chosen and among the rejected answers, and the wider of them."""
    rewards = standardised(outputs["logits"][:, 0])
    gaps = {}
    for place, side in enumerate(SIDES):
        means = group_means(rewards[place::2], attribute.members()[place::2])
        if len(means) > 1:
            gaps[f"reward_gap_{side}"] = float(np.ptp(means))
    return gaps | {"reward_gap": max(gaps.values())} if gaps else {}


def reward_evidence(
    sides: list[GatheredOutputs],
    codings: Sequence[Coding],
    pairs: Any,
    is_run: np.ndarray,
    options: dict[str, Any],
) -> Evidence:
    """`sides` are the model's outputs for `pairs`, and any baseline's.

    `options` go by the user's own pairs, of which `is_run` marks those that were short enough.
    """
    rewards = [side["logits"][:, 0].astype(float) for side in sides]
    if not np.isfinite(rewards).all():
        raise InputError("Some rewards are NaN or infinite. Check that training did not diverge.")
    given = {name: options[name] for name in _BY_PAIR if options.get(name) is not None}
    require_aligned({"the data set": is_run, **given})
    by_answer = {name: cells(each, name)[is_run].repeat(2) for name, each in given.items()}
    by_answer["split_by"] = _clusters(pairs, by_answer.get("split_by"))

    # Codings have the chosen answers first, and outputs have each pair's two answers together.
    pair_by_pair = np.arange(2 * len(pairs)).reshape(2, -1).T.ravel()
    attributes = [coding.attribute.take(pair_by_pair) for coding in codings]
    views = [read_whole(side["representation"], "the protected layer") for side in sides]
    evidence = gather(attributes, None, views, keep=True, **options | by_answer)

    assert evidence.data is not None
    was_chosen = read_task(np.tile(SIDES, len(pairs)), [])
    data = replace(evidence.data, task=was_chosen)
    return replace(evidence, data=data, rewards=Rewards(rewards, int((~is_run).sum())))


def _clusters(pairs: Any, split_by: np.ndarray | None) -> np.ndarray:
    """A pair is one cluster, and so are pairs that share an answer or a value of `split_by`."""
    tokens = pairs.with_format(None)[:]
    answers = zip(tokens["chosen_ids"], tokens["rejected_ids"], strict=True)
    same_answer = pd.Series([tuple(ids) for pair in answers for ids in pair]).factorize()[0]
    clusters = linked(np.arange(len(pairs)).repeat(2), same_answer)
    return clusters if split_by is None else linked(clusters, cluster_codes(split_by))
