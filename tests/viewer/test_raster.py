"""A picture is the same whether or not its loops have been compiled."""

import numpy as np
import pytest

import wavegauge_viewer
from both_forms import both_forms
from wavegauge_viewer.drawing import raster, state_raster
from wavegauge_viewer.startup.examples import find_example

PAPER = 0xFFF0F4FA


@pytest.mark.parametrize("seed", range(25))
def test_loops_and_stand_ins_paint_random_values_alike(seed):
    rng = np.random.default_rng(seed)
    height, width, count = rng.integers(1, 40), rng.integers(1, 60), rng.integers(1, 30)
    columns, (dimmed, hatched) = np.sort(rng.integers(0, count, width)), rng.random((2, width)) < 0.3
    colours, out = rng.integers(0xFF000000, 2**32, 513, np.uint32), np.zeros((height, width), np.uint32)

    def shares(*shape):
        return (rng.random(shape) * rng.choice([0, 0.001, 0.3, 1.2], shape)).astype(np.float32)

    lows, highs = shares(2, count).astype(float)
    edges = np.cumsum(rng.integers(1, 9, count + 1)).astype(float)
    running = np.cumsum(shares(4, count + 1) * np.diff(edges, prepend=0), axis=1)
    positions = np.repeat(rng.integers(-1, 3, (height, count), np.int32), 3, axis=1)[:, :count].copy()
    lines, layered = rng.integers(-2, 5, (2, height)), np.zeros((3, height, width), np.uint32)
    with both_forms() as compared:
        raster.shade(shares(count, 5) * 32, 32.0, columns, lines, colours, dimmed, seed % 3 * 4, out)
        raster.stack(shares(count, 5), colours, lows, highs, columns, dimmed, hatched, 7, PAPER, out)
        raster.band(np.where(lows > 0.9, np.nan, lows), highs, columns, PAPER, 1 + seed % 2, out)
        raster.strip(running, edges, (8, 90), colours[:4], columns, dimmed, PAPER, 0xFF000000, out)
        raster.bars(positions, shares(height, count), columns, np.arange(3), colours, PAPER, 5, out)
        state_raster.stack_rows(shares(count, 20), 5, colours[:6], columns, height // 3, height - 1, layered)
    assert len(compared) == 6


@pytest.mark.parametrize(
    ("name", "options", "loops"),
    [
        ("gpt2_train", {"causes": True}, {"means", "stack", "band", "bars", "_sample"}),
        ("matmul_reduce", {"statistic": "peak", "kernel": "reduce"}, {"extremes", "stack", "shade"}),
    ],
)
def test_loops_and_stand_ins_draw_the_examples_alike(qapp, name, options, loops):
    with both_forms() as compared:
        wavegauge_viewer.shot(find_example(name).traces(), **options)
    assert compared >= loops


def test_only_bars_of_four_pixels_are_parted_from_the_next():
    records = np.array([[0, 0, 0, 0, 1, 1, 1, -1, 2, 2, 2, 2]])
    assert state_raster.bars(records, records + 5, 0).tolist() == [[5, 5, 5, 0, 6, 6, 6, 0, 7, 7, 7, 7]]
