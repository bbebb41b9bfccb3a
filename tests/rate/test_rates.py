import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import layer_norm, one_hot

from benchmarks import plain
from farm_hf import (
    coding_rate,
    constrained_objective,
    group_coding_rate,
    kernel_coding_rate,
    rate_gap,
    unconstrained_objective,
)


def draw(n, d, k=3, seed=0):
    generator = torch.Generator().manual_seed(seed)
    z = torch.randn(n, d, dtype=torch.float64, generator=generator).requires_grad_()
    return z, torch.randint(k, (n,), generator=generator)


def assert_same(ours, theirs, z):
    torch.testing.assert_close(ours, theirs, rtol=1e-9, atol=1e-9)
    torch.testing.assert_close(
        *(torch.autograd.grad(v, z)[0] for v in (ours, theirs)), rtol=1e-7, atol=1e-9
    )


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(n=st.integers(1, 40), d=st.integers(1, 20), k=st.integers(1, 5), eps_sq=st.floats(0.05, 2))
def test_rates_equal_the_plain_formula(n, d, k, eps_sq):
    z, groups = draw(n, d, k)
    onehot = one_hot(groups, k + 1)  # the last group is absent
    assert_same(coding_rate(z, eps_sq), plain.rate(z, eps_sq), z)
    for form in (groups, onehot):
        assert_same(group_coding_rate(z, form, eps_sq), plain.group_rate(z, onehot, eps_sq), z)
        expected = plain.rate(z, eps_sq) + plain.group_rate(z, onehot, eps_sq)
        assert_same(unconstrained_objective(z, form, eps_sq), expected, z)
        assert rate_gap(z, form, eps_sq) > -1e-10


@pytest.mark.parametrize("shape", [(900, 290, 2), (600, 300, 4), (280, 400, 2)])
def test_large_shapes_equal_the_plain_formula(shape):
    z, groups = draw(*shape)
    assert_same(rate_gap(z, groups), plain.rate(z) - plain.group_rate(z, one_hot(groups)), z)


@pytest.mark.parametrize("shape", [(12, 3), (5, 8), (11, 5)])
def test_finite_differences(shape):
    z, groups = draw(*shape, k=2)
    soft = torch.rand(len(z), 3, dtype=z.dtype).softmax(1)
    assert_same(group_coding_rate(z, soft), plain.group_rate(z, soft), z)
    assert torch.autograd.gradcheck(lambda z: rate_gap(z, groups), z)
    assert torch.autograd.gradcheck(lambda z: kernel_coding_rate(z, soft @ soft.T), z)
    assert torch.autograd.gradcheck(rate_gap, (z, soft.clone().requires_grad_()))


def test_partitions_of_several_attributes():
    z, _ = draw(30, 6)
    attributes = [draw(30, 1, k, seed=k)[1] for k in (2, 3, 4)]
    hots = [one_hot(groups).double() for groups in attributes]
    summed = sum(plain.rate(z) - plain.group_rate(z, hot) for hot in hots)
    assert_same(constrained_objective(z.sum(), z, attributes, 0.3), z.sum() + 0.3 * summed, z)
    side_by_side = plain.group_rate(z, torch.cat(hots, 1) / 3)
    assert_same(
        unconstrained_objective(z, attributes, partition="one"), plain.rate(z) + side_by_side, z
    )


def test_kernel_rate_equals_the_plain_formula():
    z, _ = draw(20, 6)
    age = torch.linspace(0, 1, 20, dtype=z.dtype)
    kernel = (-((age[:, None] - age) ** 2) / 0.1).exp()
    expected = torch.logdet(torch.eye(20) + 6 / (20 * 0.5) * (z @ z.T) * kernel) / 2
    assert_same(kernel_coding_rate(z, kernel), expected, z)


def test_unknown_rows_are_left_out():
    z, groups = draw(30, 4)
    masked = groups.masked_fill(torch.arange(30) >= 20, -1)
    assert_same(rate_gap(z, masked), rate_gap(z[:20], groups[:20]), z)
    assert_same(rate_gap(z, one_hot(masked + 1)[:, 1:]), rate_gap(z[:20], groups[:20]), z)


@pytest.mark.parametrize("groups", [torch.zeros(9, dtype=int), torch.full((9,), -1)])
def test_one_group_or_none_has_no_gap_but_a_graph(groups):
    z, _ = draw(9, 4)
    assert_same(rate_gap(z, groups), z.sum() * 0, z)


@pytest.mark.parametrize(
    "z",
    [
        torch.ones(40, 8),
        torch.zeros(40, 8),
        torch.full((64, 768), 1e4),
        1e4 + torch.linspace(0, 1, 3200).view(100, 32),
        torch.ones(1, 8),
        layer_norm(torch.linspace(0, 1, 1024).expand(1500, -1), (1024,)),
    ],
    ids=["equal", "zeros", "large", "near 1e4", "one row", "collapsed"],
)
def test_degenerate_rows_are_finite(z):
    z = z.clone().requires_grad_()
    value = unconstrained_objective(z, torch.arange(len(z)) % 2)
    assert value.isfinite() and torch.autograd.grad(value, z)[0].isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_and_autocast(dtype):
    z, groups = draw(40, 8)
    half = z.detach().to(dtype).requires_grad_()
    with torch.autocast("cpu", dtype):
        value = rate_gap(half, groups) + rate_gap(half, one_hot(groups))
        value.backward()
    assert half.grad.dtype == dtype
    assert value.item() == pytest.approx(2 * rate_gap(half.double(), groups).item(), rel=1e-4)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_non_finite_rows(bad):
    z, groups = draw(10, 4)
    z.data[7, 1] = bad
    with pytest.raises(ValueError, match=r"Row 7 .* NaN or an infinity"):
        coding_rate(z)
    value = rate_gap(z, groups, check_finite=False)
    assert not value.isfinite() and not torch.autograd.grad(value, z)[0].isfinite().all()


def test_bad_groups_are_named():
    z, groups = draw(10, 4)
    for bad, message in (
        (groups[:9], "shape"),
        (groups / 2, "kernel_coding"),
        (-one_hot(groups), "negative"),
    ):
        with pytest.raises(ValueError, match=message):
            group_coding_rate(z, bad)


@pytest.mark.parametrize("shape", [(8, 16), (60, 4), (20, 12)])
def test_no_value_is_read_back_from_the_device(shape):
    """A meta tensor has no values, so any wait for the host would raise."""
    z, groups = torch.empty(shape, device="meta", requires_grad=True), torch.arange(shape[0]) % 2
    for form in (groups, one_hot(groups)):
        assert torch.autograd.grad(rate_gap(z, form, check_finite=False), z)[0].shape == shape


def test_no_copy_is_left_running_except_on_cuda():
    """On Apple's GPUs such a copy can read a temporary that has been freed."""
    waits = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func is torch.Tensor.to:
                waits.append(not (kwargs or {}).get("non_blocking"))
            return func(*args, **kwargs or {})

    with Watch():
        rate_gap(torch.eye(4), torch.tensor([0, 1, 0, 1]))
    assert waits and all(waits)
