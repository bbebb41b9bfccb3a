import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.nn.functional import one_hot
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import plain
from farm_hf import balanced_gap
from farm_hf.rate import balanced

from .test_rates import assert_same, draw


def gap(*given, seed=0, **options):
    return balanced_gap(*given, generator=torch.Generator().manual_seed(seed), **options)


def plain_gap(z, memberships, labels, shuffles, eps_sq):
    """Label by label: R − Rc of the real groups, less its mean over the given row orders."""
    z = torch.cat([z / z.square().mean().sqrt(), torch.ones(len(z), 1)], 1)

    def within_labels(table):
        masks = [labels == label for label in labels.unique()]
        return sum(
            (plain.rate(z[m], eps_sq) - plain.group_rate(z[m], table[m], eps_sq)) * m.sum() / len(z)
            for m in masks
        )

    by_luck = [within_labels(memberships[order]) for order in shuffles]
    return within_labels(memberships) - sum(by_luck) / len(by_luck)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    n=st.integers(2, 60),
    d=st.integers(1, 20),
    k=st.integers(2, 4),
    c=st.integers(1, 4),
    soft=st.booleans(),
)
@example(n=60, d=2, k=3, c=2, soft=False)  # tall enough for a matrix for each cell
@example(n=60, d=2, k=3, c=2, soft=True)
def test_equals_the_plain_formula(n, d, k, c, soft):
    (z, groups), labels = draw(n, d, k), draw(n, 1, c, seed=1)[1]
    table = draw(n, k, seed=2)[0].detach().softmax(1) if soft else one_hot(groups, k)
    orders = balanced._shuffled(labels[None], None, 6, torch.Generator().manual_seed(0))[0, 1:]
    for order in orders:
        assert sorted(order.tolist()) == list(range(n)) and torch.equal(labels[order], labels)
    expected = plain_gap(z, table, labels, orders, 3 * max(1, d / 8) ** 2)
    assert_same(gap(z, table if soft else groups, labels), expected, z)


def test_groups_at_plus_and_minus_mu_differ():
    z, groups = draw(256, 5, 2)
    assert gap(z + 2 * (2 * groups[:, None] - 1), groups) > 0.2 > 0.03 > gap(z, groups).abs()


def test_a_random_attribute_gives_no_reason_to_collapse():
    """In 24 rows, unrelated groups have a sizeable R − Rc, and a rank of 1 would close it."""
    gains, raw = [], []
    for seed in range(60):
        (z, groups), full, flat = draw(24, 8, 2, seed), {}, {}
        collapsed = z[:, :1].expand(-1, 8)
        gains.append(gap(z, groups, seed=seed, terms=full) - gap(collapsed, groups, terms=flat))
        raw.append(full["rate"] - full["group_rate"] - flat["rate"] + flat["group_rate"])
    assert torch.stack(raw).mean() > 0.2 and torch.stack(gains).mean().abs() < 0.03


def test_shrinking_gains_nothing_and_the_label_costs_nothing():
    z, labels = draw(400, 4, 2)
    groups = labels ^ (draw(400, 1, 5, seed=1)[1] == 0)
    z = z + 3 * labels[:, None]
    assert gap(z, groups) > 0.05 > 0.01 > gap(z, groups, labels).abs()
    assert gap(z / 1000, groups).item() == pytest.approx(gap(z, groups).item(), rel=1e-4)


@pytest.mark.parametrize("shape", [(12, 2), (9, 7)])
def test_finite_differences(shape):
    z, groups = draw(*shape, k=2)
    assert torch.autograd.gradcheck(lambda z: gap(z, groups, torch.arange(len(z)) % 2), z)


def test_unknown_rows_get_no_gradient_and_no_group_no_gap():
    z, groups = draw(40, 3)
    late = torch.arange(40) >= 30
    for given_ in (
        (groups.masked_fill(late, -1),),
        (groups, -100 * late),
        (one_hot(groups) * ~late[:, None],),
    ):
        gradient = torch.autograd.grad(gap(z, *given_), z)[0]
        assert not gradient[late].any() and gradient[~late].all()
    for alone in (torch.zeros(40, dtype=int), torch.full((40,), -1)):
        assert_same(gap(z, alone), z.sum() * 0, z)


def test_a_multi_label_task_averages_its_labels():
    z, groups = draw(50, 3)
    labels = torch.stack([draw(50, 1, 2, seed)[1] for seed in (1, 2)], 1)
    assert_same(gap(z, groups, labels), sum(gap(z, groups, each) for each in labels.T) / 2, z)


@pytest.mark.parametrize("soft", [False, True])
def test_the_calls_do_not_depend_on_the_labels_and_none_reads_a_value(soft):
    """A meta tensor has no values, so any wait for the host would raise."""

    def calls(count, device):
        class Count(TorchDispatchMode):
            def __torch_dispatch__(self, function, types, args=(), kwargs=None):
                names.append(function.__name__)
                return function(*args, **kwargs or {})

        names, groups = [], draw(128, 1, 2)[1]
        z = torch.randn(128, 200, device=device, requires_grad=True)
        given_ = (
            (one_hot(groups) if soft else groups).to(device),
            (torch.arange(128) % count).to(device),
        )
        with Count():
            balanced_gap(z, *given_).backward()
        return names

    assert calls(2, "cpu") == calls(28, "cpu")
    assert sum("cholesky" in name for name in calls(28, "meta")) == 1


def test_half_precision_nan_and_bad_labels():
    z, groups = draw(40, 8)
    half = z.detach().bfloat16().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        value = gap(half, groups)
    assert value.item() == pytest.approx(gap(half.double(), groups).item(), abs=1e-5)
    assert torch.autograd.grad(value, half)[0].dtype == torch.bfloat16
    assert gap(z * torch.nan, groups).isnan()
    with pytest.raises(ValueError, match="bins"):
        gap(z, groups, z[:, 0])
