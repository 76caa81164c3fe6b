import numpy as np
import pytest

from both_forms import both_forms
from wavegauge.index import call_stacks
from wavegauge.index.call_stacks import CallStack


def depths_of(stack):
    return dict(
        zip(stack.items.tolist(), np.repeat(range(stack.depth), np.diff(stack.bounds)).tolist(), strict=True)
    )


def laid_out(ranges, threads=0):
    starts, ends = np.array(ranges).T
    return CallStack.of(starts, ends, np.arange(len(starts)), np.broadcast_to(threads, len(starts)))


@pytest.mark.parametrize("compiled_past", [0, 100])
def test_a_range_lies_below_all_that_hold_it(monkeypatch, compiled_past):
    monkeypatch.setattr(call_stacks, "_WORTH_COMPILING_ROWS", compiled_past)
    # The annotation (2) begins inside one call and outlasts it.
    stack = laid_out([(0, 100), (10, 20), (15, 80), (30, 40), (85, 90)])
    assert depths_of(stack) == {0: 0, 1: 1, 2: 2, 3: 3, 4: 1}
    assert stack.find(3, 30)[0] == 3


def test_threads_lie_one_below_the_other():
    assert depths_of(laid_out([(0, 10), (2, 5), (20, 30)], [1, 1, 2])) == {0: 0, 1: 1, 2: 2}


@pytest.mark.parametrize("seed", range(8))
def test_pixels_agree_with_counting_every_tick(seed):
    rng = np.random.default_rng(seed)
    starts = rng.integers(0, 500, 120)
    stack = laid_out(np.stack([starts, starts + rng.geometric(0.08, 120) - 1], 1))
    edges = np.unique(rng.integers(0, 600, rng.integers(3, 200)))
    with both_forms():
        positions, coverage = stack.under(edges)
    for depth in range(stack.depth):
        owners = np.full(1000, -1)
        for position in range(*stack.bounds[depth : depth + 2]):
            assert (owners[stack.starts[position] : stack.ends[position]] == -1).all()
            owners[stack.starts[position] : stack.ends[position]] = position
        for column, inside in enumerate(np.split(owners, edges)[1:-1]):
            assert coverage[depth, column] == pytest.approx((inside >= 0).mean())
            assert positions[depth, column] in (set(inside[inside >= 0].tolist()) or {-1})
