import numpy as np
import pytest
import torch
from sklearn.metrics import recall_score
from sklearn.utils.class_weight import compute_sample_weight
from torch.nn import functional
from transformers import DataCollatorWithPadding

from farm_hf import InputError
from farm_hf.data.groups import read_attribute
from farm_hf.training.weights import RowWeights

from ..tiny import (
    assert_same_weights,
    make_classifier,
    make_rows,
    make_tokenizer,
    make_trainer,
    trained,
)
from ..tiny import weights as all_weights

POOL = make_rows(300)
SKEWED = [row for i, row in enumerate(POOL) if (row["gender"] == "f") == row["label"] or i % 3 == 0]


def logits_of(model, rows):
    batch = [{"input_ids": row["input_ids"]} for row in rows]
    return model(**DataCollatorWithPadding(make_tokenizer())(batch)).logits


def undecided():
    """A new model gives one answer to every row, and then all groups have the same recall."""
    model = make_classifier().double()
    model.classifier.bias.data -= logits_of(model, POOL).detach().mean(0)
    return model


def rows_counted(counts):
    """Groups, (n,), and labels, (n, 1), with `counts[label][group]` rows of each pair."""
    counts = np.array(counts)
    labels, groups = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), axis=1)
    return groups, labels[:, None]


def weights_for(groups, labels, feedback=0):
    attribute = read_attribute(groups, "group")
    return RowWeights(attribute, attribute.memberships(), labels, feedback)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        # Independence would give 20 rows of each pair, and every count gains a row.
        ([[29, 11], [11, 29]], [21 / 30, 21 / 12, 21 / 12, 21 / 30]),
        ([[30, 10], [6, 2]], [1, 1, 1, 1]),
        # It would give 100 here, and 101 / 2 is above the limit.
        ([[199, 1], [1, 199]], [101 / 200, 10, 10, 101 / 200]),
    ],
)
def test_weights_of_small_tables(counts, expected):
    found = weights_for(*rows_counted(counts)).of_rows(None, *rows_counted([[1, 1], [1, 1]]))
    np.testing.assert_allclose(found[:, 0], expected)


def test_under_the_weights_label_and_group_are_independent():
    groups, labels = rows_counted([[9000, 1000, 2000], [1500, 4000, 2500]])
    weights = weights_for(groups, labels).of_rows(None, groups, labels)[:, 0]
    for group in range(3):
        own = groups == group
        share_of_label = np.average(labels[own, 0], weights=weights[own])
        assert share_of_label == pytest.approx(0.4, abs=1e-3)
        assert weights[own].sum() == pytest.approx(own.sum(), rel=1e-3)


def test_with_even_margins_the_weights_are_scikit_learns_balanced_ones():
    groups, labels = rows_counted([[8000, 2000], [2000, 8000]])
    weights = weights_for(groups, labels).of_rows(None, groups, labels)[:, 0]
    balanced = compute_sample_weight("balanced", 2 * labels[:, 0] + groups)
    np.testing.assert_allclose(weights, balanced, rtol=1e-3)


def test_feedback_follows_the_recalls_and_each_label_keeps_its_weight():
    groups, labels = rows_counted([[30_000, 10_000], [15_000, 25_000]])
    y = labels[:, 0]
    right = np.random.default_rng(0).random(len(y)) < np.array([[0.9, 0.8], [0.7, 0.75]])[y, groups]
    predictions = np.where(right, y, 1 - y)
    recalls = [recall_score(y[groups == g], predictions[groups == g], average=None) for g in (0, 1)]

    weights = weights_for(groups, labels, feedback=5)
    tally = weights.tallied(None, np.eye(2)[groups], labels, right[:, None])
    before, after = (weights.of_rows(each, groups, labels)[:, 0] for each in (None, tally))
    for label in (0, 1):
        first, second = ((after / before)[(y == label) & (groups == g)][0] for g in (0, 1))
        lag_of_second = recalls[0][label] - recalls[1][label]
        assert np.log(second / first) == pytest.approx(5 * lag_of_second, rel=0.01)
        assert after[y == label].sum() == pytest.approx(before[y == label].sum())


def test_the_second_step_weighs_rows_by_the_first_steps_recalls(tmp_path):
    """Each step has 8 rows of each label and gender, so the weights start at 1.

    In the first, the model gets label 0 right for all 8 women and none of the men. With 100 more
    rows each at the label's recall of 1/2, the women lead by 4/108 = 1/27 and the men lag by that.
    A feedback of 27 ln 2 makes their weights 1/2 and 2, or 0.4 and 1.6 at the label's old total.
    Label 1 is right for half of each gender, and stays at 1.
    """
    pool, model = POOL, undecided()
    answers = logits_of(model, pool).argmax(1).tolist()

    def take(count, label, gender, answer):
        answered = [row for row, given in zip(pool, answers, strict=True) if given == answer]
        return [row | {"label": label, "gender": gender} for row in answered[:count]]

    rows = take(8, 0, "f", answer=0) + take(8, 0, "m", answer=1)
    for gender in "fm":
        rows += take(4, 1, gender, answer=0) + take(4, 1, gender, answer=1)
    labels = torch.tensor([row["label"] for row in rows])
    for weights in ([1.0] * 32, [0.4] * 8 + [1.6] * 8 + [1.0] * 16):
        losses = functional.cross_entropy(logits_of(model, rows), labels, reduction="none")
        model.zero_grad()
        (losses * losses.new_tensor(weights)).mean().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
    trainer = trained(tmp_path, undecided(), rows * 2, farm_lambda=0, farm_feedback=27 * np.log(2))
    assert_same_weights(trainer, model)


def test_feedback_is_bounded_and_leaves_unknown_rows_alone():
    groups, labels = np.arange(4000) % 2, (np.arange(4000) // 2 % 2)[:, None]
    weights = weights_for(groups, labels, feedback=1e6)
    tally = weights.tallied(None, np.eye(2)[groups], labels, (groups[:, None] == 0) | (labels == 1))
    found = weights.of_rows(tally, np.array([0, 1, 0, 1, np.nan, 0]), np.c_[[0, 0, 1, 1, 0, -1]])
    assert found[1] / found[0] == pytest.approx(np.exp(3)) and found[:2].sum() == pytest.approx(2)
    np.testing.assert_allclose(found[2:], 1)


def summed(outputs, labels, num_items_in_batch):
    return functional.cross_entropy(outputs.logits, labels, reduction="sum") / num_items_in_batch


@pytest.mark.parametrize(
    ("options", "reweights", "follows_recall"),
    [
        ({}, True, True),
        ({"farm_lambda": 0}, False, False),
        ({"farm_lambda": 0, "farm_reweight": True}, True, False),
        ({"farm_criterion": "parity"}, True, False),
        ({"farm_method": "paper"}, False, False),
        ({"trainer": {"compute_loss_func": summed}}, False, False),
    ],
)
def test_the_weights_that_reach_the_gradient_by_default(
    tmp_path, options, reweights, follows_recall
):
    """Two steps on the same rows, with a model that does not move, so only the weights can."""
    model, seen = undecided(), []

    def watch(layer, given, logits):
        if not logits.requires_grad:  # the model is being narrowed
            return
        plain = (logits.softmax(1) - torch.eye(2)[[row["label"] for row in SKEWED[:48]]]) / 48
        logits.register_hook(lambda gradient: seen.append((gradient / plain.detach())[:, 0]))

    model.classifier.register_forward_hook(watch)
    sizes = {"per_device_train_batch_size": 48, "num_train_epochs": 2, "learning_rate": 0}
    trained(tmp_path, model, SKEWED[:48], **sizes | options)
    first, second = seen
    assert torch.allclose(first, torch.ones_like(first)) != reweights
    assert torch.allclose(first, second) != follows_recall


def test_feedback_lightens_the_default_penalty(tmp_path):
    def weight_in_the_loss(**options):
        step = trained(tmp_path, undecided(), POOL[:32], **options).state.log_history[0]
        return (step["loss"] - step["task_loss"]) / (step["rate_gap"] - step["shuffled_gap"])

    assert weight_in_the_loss() == pytest.approx(1, rel=1e-3)
    assert weight_in_the_loss(farm_feedback=0) == pytest.approx(2.5, rel=1e-3)


@pytest.mark.parametrize(
    "split", [{}, {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 4}]
)
def test_the_rows_own_weights_are_a_weighted_mean(tmp_path, split):
    rows, model = (
        [row | {"w": row["age"] * (i > 3)} for i, row in enumerate(POOL[:32])],
        undecided(),
    )
    labels, w = (torch.tensor([row[key] for row in rows]) for key in ("label", "w"))
    losses = functional.cross_entropy(logits_of(model, rows), labels, reduction="none")
    ((losses * w).sum() / w.sum()).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    options = {"farm_lambda": 0, "farm_weight_column": "w"} | split
    assert_same_weights(trained(tmp_path, undecided(), rows, **options), model)


def test_a_weight_of_three_is_three_copies_of_the_row_also_in_the_figures(tmp_path):
    """Reweighting counts the rows of each label and group, and so has to count their weights."""
    weighted = [row | {"w": 1 + 2 * (i % 2)} for i, row in enumerate(SKEWED[:200])]
    copies = [row for row in weighted for _ in range(row["w"])]
    options = {"farm_lambda": 0, "farm_reweight": True, "farm_eval_probe": False}
    options |= {"per_device_train_batch_size": 999, "per_device_eval_batch_size": 999}
    start = undecided()
    by_weight = trained(tmp_path, undecided(), weighted, farm_weight_column="w", **options)
    by_copies = trained(tmp_path, undecided(), copies, **options)
    moves = [all_weights(each.model) - all_weights(start) for each in (by_weight, by_copies)]
    assert (moves[0] - moves[1]).norm() < 0.1 * moves[1].norm()  # each count gains one row
    same_model = make_trainer(tmp_path, by_weight.model, None, **options)
    ours, expected = by_weight.evaluate(weighted), same_model.evaluate(copies)
    for figure in ("eval_task_accuracy", "eval_tpr_gap"):
        assert ours[figure] == pytest.approx(expected[figure])


def test_bad_weights_are_refused(tmp_path):
    for rows, message in (
        (POOL[:16], "no 'w'"),
        ([row | {"w": i - 1} for i, row in enumerate(POOL[:16])], "-1.0 in data row 1"),
    ):
        with pytest.raises(InputError, match=message):
            trained(tmp_path, make_classifier(), rows, farm_weight_column="w")


def test_feedback_that_could_not_act_is_refused(tmp_path):
    for labels, options, message in (
        (2, {"farm_feedback": -1}, "at least 0"),
        (2, {"farm_feedback": 5, "farm_reweight": False}, "Drop one"),
        (1, {"farm_feedback": 5}, "only classes have"),
    ):
        with pytest.raises(InputError, match=message):
            trained(tmp_path, make_classifier(num_labels=labels), make_rows(16), **options)
