"""The penalty and the gradient cache in a plain torch loop, with no trainer."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from farm_hf import rate_gap
from farm_hf.data.groups import read_attribute
from farm_hf.running.sites import Site
from farm_hf.training.gradient_cache import GradientCache, RowLayout
from farm_hf.training.penalty import Penalty

COUNT = 43
RNG = np.random.default_rng(0)
LABELS = RNG.integers(2, size=COUNT)
GENDER = read_attribute(RNG.choice(["f", "m", None], COUNT), "gender")
AGE = read_attribute(RNG.uniform(18, 70, COUNT), "age", continuous=True)
GROUPS = np.column_stack([GENDER.numbers(), AGE.numbers()])
X = torch.tensor(RNG.normal(size=(COUNT, 6)) + np.nan_to_num(GROUPS[:, :1]))
BATCHES = torch.arange(COUNT).split(8)
LAST_LAYER = Site("3", "mean")


def make_network(middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 5), nn.Tanh(), middle, nn.Linear(5, 2)).double()


def forward(model, rows):
    """The site's vectors, and these rows' part of the mean task loss."""
    with LAST_LAYER.reading(model, {}) as seen:
        logits = model(X[rows])
    labels = torch.from_numpy(LABELS)[rows]
    return seen[0], functional.cross_entropy(logits, labels, reduction="sum") / COUNT


def whole_batch_loss(method, labels=LABELS):
    penalty = Penalty(LAST_LAYER, [GENDER, AGE], [2.0, 0.5], method)
    return lambda z: penalty(z, GROUPS, labels, rng=np.random.default_rng(1))[0]


def gradient(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def backward_with_cache(model, loss):
    cache = GradientCache.of(model, BATCHES, lambda rows: forward(model, rows)[0], loss)
    total = 0
    for i, rows in enumerate(BATCHES):
        cache.replay(i)
        z, task_loss = forward(model, rows)
        part = task_loss + cache.surrogate(i, z)
        part.backward()
        total += part.item()
    return total


@pytest.mark.parametrize("labels", [LABELS, None], ids=["within labels", "over all rows"])
@pytest.mark.parametrize("method", ["balanced", "paper"])
def test_the_cached_gradient_is_that_of_one_large_batch(method, labels):
    loss = whole_batch_loss(method, labels)
    large, small, plain = (make_network(nn.Identity()) for _ in range(3))
    z, task_loss = forward(large, slice(None))
    expected = task_loss + loss(z)
    expected.backward()
    assert backward_with_cache(small, loss) == pytest.approx(expected.item())
    torch.testing.assert_close(gradient(small), gradient(large), atol=1e-12, rtol=0)

    forward(plain, slice(None))[1].backward()
    assert (gradient(large) - gradient(plain)).abs().max() > 1e-3


@pytest.mark.parametrize("middle", [lambda: nn.Dropout(0.4), lambda: nn.BatchNorm1d(5)])
def test_the_cache_equals_keeping_every_small_batchs_graph(middle):
    """The second pass has the first one's dropout masks, and statistics count each batch once."""
    loss = whole_batch_loss("balanced")
    kept = make_network(middle())
    vectors, task_losses = zip(*(forward(kept, rows) for rows in BATCHES), strict=True)
    (sum(task_losses) + loss(torch.cat(vectors))).backward()
    next_draw = torch.rand(1)

    cached = make_network(middle())
    backward_with_cache(cached, loss)
    torch.testing.assert_close(gradient(cached), gradient(kept), atol=1e-12, rtol=0)
    torch.testing.assert_close(cached.state_dict(), kept.state_dict())
    assert torch.rand(1) == next_draw


def test_a_layout_interleaves_the_processes_and_leaves_out_repeats():
    """Process 0 has rows 0, 1 and then 4. Process 1 has 2, 3 and then only a repeat."""
    of_process_0 = torch.tensor([[0.0], [1.0], [4.0]])
    layout = RowLayout(np.array([[2, 1], [2, 0]]), 1, lambda own: torch.cat([of_process_0, own]))
    whole = layout.gather([torch.tensor([[2.0], [3.0]]), torch.tensor([[0.0]])])
    assert whole.flatten().tolist() == [0, 1, 2, 3, 4]
    assert [part.flatten().tolist() for part in layout.own_parts(whole)] == [[2, 3], []]


def test_without_labels_the_published_penalty_is_the_rate_gap_of_the_known_rows():
    penalty = Penalty(LAST_LAYER, [GENDER], [0.3], "paper")
    term, logged = penalty(X, GROUPS[:, :1], rng=np.random.default_rng(0))
    known = GENDER.known
    gap = rate_gap(functional.layer_norm(X[known], (6,)), torch.tensor(GENDER.codes[known]))
    assert term.item() == pytest.approx(0.3 * gap.item())
    assert logged["rate_gap"].item() == pytest.approx(gap.item())
    assert logged["known_rows"] == known.sum() < COUNT


def test_groups_that_are_the_labels_can_only_be_compared_over_all_rows():
    penalty = Penalty(LAST_LAYER, [GENDER], [1.0])
    assert penalty.comparable(GROUPS[:, :1]) == [True]
    assert penalty.comparable(GROUPS[:, :1], GENDER.codes) == [False]
