"""A reward model's figures in `evaluate()`, and the evidence for its audit."""

from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from ..auditing.audit import gather
from ..auditing.evaluate import Measure
from ..auditing.evidence import Evidence
from ..data.columns import cells, require_aligned
from ..data.omissions import Omission
from ..data.splits import cluster_codes, linked
from ..data.tasks import read_task
from ..errors import InputError
from ..report.wording import Words
from ..running.sites import Site
from ..training.auditing import BY_EXAMPLE, Auditor, NewRows
from ..training.evaluation import QuickGaps
from ..training.outputs import RowOutputs
from .rules import reward_measures
from .statistics import SIDES, group_means, standardised

_PLACE = "farm_place"
# Two answers may start with a few equal tokens by chance. This many are taken for a prompt.
_SHORTEST_PROMPT = 8


def reward_gaps(outputs: RowOutputs, config: Any, seed: int) -> QuickGaps:
    """The gap in reward among the chosen and among the rejected answers, and the wider of them."""
    if not np.isfinite(outputs.logits).all():
        return {}, {}
    rewards, by_attribute = standardised(outputs.logits[:, 0]), {}
    for attribute in outputs.attributes:
        gaps = {}
        for place, side in enumerate(SIDES):
            means = group_means(rewards[place::2], attribute.members()[place::2])
            if len(means) > 1:
                gaps[f"reward_gap_{side}"] = float(np.ptp(means))
        by_attribute[attribute.name] = gaps | {"reward_gap": max(gaps.values())} if gaps else {}
    return {}, by_attribute  # TRL logs the pair accuracy itself


class RewardAuditor(Auditor):
    """Takes pairs as the user has them, before TRL has tokenised them."""

    advice = Words("rewards/advice.jinja")
    fitted_noun = "answers in pairs of which the model was fitted on an answer"

    def encode(self, dataset: Any) -> np.ndarray:
        return super().encode(self.tokenised(dataset))

    def tokenised(self, dataset: Any) -> Any:
        """The pairs as TRL prepares its own. It leaves out those longer than `max_length`."""
        tokenizer = self.trainer.processing_class
        return self.trainer._prepare_dataset(dataset, tokenizer, self.args, "audit")

    def new_rows(
        self, dataset: Any, baseline: Any, options: dict[str, Any], site: Site | None = None
    ) -> NewRows:
        if not isinstance(dataset, Dataset):
            raise InputError(
                f"The pairs are a {type(dataset).__name__}. Pass one datasets.Dataset: a split "
                "of a DatasetDict, or what Dataset.from_list or Dataset.from_pandas returns."
            )
        given = {name: options[name] for name in BY_EXAMPLE if options.get(name) is not None}
        require_aligned({"the data set": range(len(dataset)), **given})
        places = np.arange(len(dataset))
        pairs = self.tokenised(dataset.with_format(None).add_column(_PLACE, places))
        if not len(pairs):
            raise InputError(
                f"None of the {len(dataset):,} pairs is within max_length, which is "
                f"{self.args.max_length}. Raise that, or pass other pairs."
            )
        table = pairs[:]
        by_pair = {name: cells(values, name)[table[_PLACE]] for name, values in given.items()}
        by_pair["split_by"] = _clusters(table, by_pair.get("split_by"))

        found = super().new_rows(pairs.remove_columns(_PLACE), baseline, options | by_pair, site)
        too_long = 2 * (len(dataset) - len(pairs))
        omission = Omission("inputs", "answers in pairs that are longer than max_length", too_long)
        return replace(found, omissions=[*found.omissions, omission])

    def evidence(self, found: NewRows) -> Evidence:
        evidence = gather(found.sides[0].attributes, None, found.views, keep=True, **found.options)
        assert evidence.data is not None
        was_chosen = read_task(np.tile(SIDES, len(evidence.data) // 2), [])
        data = replace(evidence.data, task=was_chosen)
        omissions = [*evidence.omissions, *found.omissions]
        return replace(evidence, data=data, has_own_scores=True, omissions=omissions)

    def measures(self, found: NewRows) -> list[Measure]:
        rewards = [side.logits[:, 0].astype(float) for side in found.sides]
        if not np.isfinite(rewards).all():
            raise InputError(
                "Some rewards are NaN or infinite. Check that training did not diverge."
            )
        return reward_measures(rewards)


def _clusters(pairs: dict[str, list], split_by: np.ndarray | None) -> np.ndarray:
    """A number for each pair, shared by pairs with one prompt, answer or value of `split_by`."""
    count = len(pairs["chosen_ids"])
    answers = pd.Series([*map(tuple, pairs["chosen_ids"] + pairs["rejected_ids"])]).factorize()[0]
    keys = [np.arange(count), _prompt_codes(pairs)]
    keys += [] if split_by is None else [cluster_codes(split_by)]
    return linked(answers, *(np.tile(key, 2) for key in keys))[:count]


def _prompt_codes(pairs: dict[str, list]) -> np.ndarray:
    """A number for each pair that pairs with one prompt share."""
    if "prompt" in pairs:
        prompts = pairs["prompt"]
    elif isinstance(pairs.get("chosen", [None])[0], list):
        prompts = [conversation[:-1] for conversation in pairs["chosen"]]
    else:
        prompts = _implicit_prompts(pairs["chosen_ids"], pairs["rejected_ids"])
    codes = pd.Series([str(prompt) if prompt else None for prompt in prompts]).factorize()[0]
    # An instruction that all pairs have is a part of the task, and makes none of them alike.
    stands_alone = (codes < 0) | (codes == 0).all()
    return np.where(stands_alone, -1 - np.arange(len(codes)), codes)


def _implicit_prompts(chosen: list[list[int]], rejected: list[list[int]]) -> list[tuple]:
    """The tokens with which both answers start, cut back to those of a pair that shares fewer."""
    starts = list(map(_shared_start, chosen, rejected))
    prompt_of, prompt = {}, ()
    for start in sorted({start for start in starts if len(start) >= _SHORTEST_PROMPT}):
        if not prompt or start[: len(prompt)] != prompt:
            prompt = start
        prompt_of[start] = prompt
    return [prompt_of.get(start, ()) for start in starts]


def _shared_start(one: list[int], other: list[int]) -> tuple:
    equal = takewhile(lambda both: both[0] == both[1], zip(one, other, strict=False))
    return tuple(token for token, _ in equal)
