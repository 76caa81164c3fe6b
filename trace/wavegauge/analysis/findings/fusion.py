"""Kernels that pass the same data through memory one after the other, where one kernel would do."""

from collections.abc import Iterator

import numpy as np

from wavegauge.analysis.findings.finding import Finding
from wavegauge.analysis.findings.peaks import flop_per_ns
from wavegauge.analysis.findings.study import Study
from wavegauge.analysis.findings.wasted_work import throughput_text, wasted_work
from wavegauge.analysis.program import matrix_products
from wavegauge.arrays import Bools, Floats, Ints, group_codes, sums_by
from wavegauge.model.libraries import pattern
from wavegauge.text.wording import sentences

_STREAMING_PERCENT = 60
_FUSED_ATTENTION_REACH = 0.45
_LEAST_LEFT_OF_ATTENTION = 0.12
_MOST_BETWEEN = 6
"""Kernels between a product and its softmax: a scale, a mask, casts, a dropout."""
_SHORTEST_CHAIN, _LONGEST_CHAIN = 3, 8
_FUSED_PART = 0.85
_FUSED_OPTIMIZER_PART = 0.6


def fusion(study: Study) -> Iterator[Finding]:
    if not study.trace.has_times:
        return
    ledger, places, table = study.ledger, study.places, study.trace.dispatches
    multiplies = study.role("matrix") | study.role("attention") | (ledger.matrix_percent > 5)
    is_named = study.role("streaming") & ~study.role("matrix") & ~study.role("attention")
    streams = is_named | (~multiplies & (ledger.memory_percent >= _STREAMING_PERCENT))
    streams &= study.computes & ~study.role("layout") & ~study.role("already_fused")
    if not study.could_matter(ledger.weights[streams].sum()):
        return
    lanes = group_codes([table.device, table.queue, table.stream, places.step])
    order = np.argsort(lanes, kind="stable")
    in_attention, cuts = _attention(study, order, lanes[order], streams)
    if study.could_matter(cuts.sum()):
        between = in_attention & streams
        yield wasted_work(
            study,
            in_attention,
            cuts,
            fault="unfused_memory_bound",
            title="Attention is computed in separate kernels",
            why=f"A product writes all the scores to memory, a softmax and its neighbours go over them for "
            f"{study.amount(ledger.weights[between].sum())}, and another product reads them back.",
            advice="Use a fused kernel, such as torch.nn.functional.scaled_dot_product_attention.",
            method="The run was replayed with one kernel that does both products at "
            f"{_FUSED_ATTENTION_REACH:.0%} of the "
            "matrix cores' peak. Without shapes, it is taken to last half as long as the two products.",
        )
    updates = streams & (
        study.role("optimizer") | places.annotation.where(pattern("program", "optimizer").search)
    )
    if study.could_matter(_FUSED_OPTIMIZER_PART * ledger.weights[updates].sum()):
        yield wasted_work(
            study,
            updates,
            _FUSED_OPTIMIZER_PART * ledger.weights,
            fault="unfused_optimizer",
            title="The optimizer goes over the parameters several times",
            why=f"Its kernels take {study.amount(ledger.weights[updates].sum())}, and each does one "
            "operation.",
            advice="Use the optimizer's fused version (fused=True).",
            method=f"The run was replayed with {_FUSED_OPTIMIZER_PART:.0%} of that time gone.",
        )
    chained, cuts = _chains(study, order, lanes[order], streams & ~in_attention & ~updates)
    if study.could_matter(cuts.sum()):
        yield wasted_work(
            study,
            chained,
            cuts,
            fault="unfused_memory_bound",
            title="Elementwise kernels pass their results through memory",
            why=sentences(
                f"Such kernels run {_SHORTEST_CHAIN} or more in a row for "
                f"{study.amount(ledger.weights[chained].sum())}.",
                "Each reads its input and writes its output, and computes little.",
                throughput_text(study, chained),
            ),
            advice="Fuse them, with torch.compile, a library's fused operator or a kernel of your own.",
            method=f"The run was replayed with up to {_LONGEST_CHAIN} neighbours fused into a kernel that "
            "lasts a little longer than the longest of them. The trace does not show that they work on the "
            "same data.",
        )


def _attention(study: Study, order: Ints, lanes: Ints, streams: Bools) -> tuple[Bools, Floats]:
    """Finds each softmax between two batched products. Gives the dispatches involved, and their cuts."""
    ticks, count, operator = study.ledger.weights, len(order), study.places.operator
    batched = operator.where(pattern("program", "batched_products").search) | ~operator.where(bool)
    is_product = (study.role("matrix") & ~study.role("attention") & batched)[order]
    stops = np.flatnonzero(~streams[order])
    at = np.searchsorted(stops, softmax := np.flatnonzero((streams & study.role("softmax"))[order]))
    inside = (at > 0) & (at < len(stops))
    softmax, first, last = softmax[inside], stops[at[inside] - 1], stops[at[inside]]
    found = is_product[first] & is_product[last] & (lanes[first] == lanes[last])
    found &= np.maximum(softmax - first, last - softmax) <= _MOST_BETWEEN + 1
    products, flop = matrix_products(study.trace), np.full(count, np.nan)
    flop[products.dispatch] = products.flop
    peak = flop_per_ns(study.trace, "matrix_16bit", "fp32")[study.trace.dispatches.device]
    fused = np.where(np.isfinite(flop + peak), flop / (_FUSED_ATTENTION_REACH * peak), ticks / 2)
    first, last = first[found], last[found]
    running = np.append(0, np.cumsum(ticks[order]))
    left = (fused[order[first]] + fused[order[last]]) / (running[last + 1] - running[first])
    which = np.searchsorted(first, np.arange(count), "right") - 1
    part = np.zeros(count)
    part[order] = np.append(1 - left.clip(_LEAST_LEFT_OF_ATTENTION, 1), 0)[which] * (
        np.arange(count) <= np.append(last, -1)[which]
    )
    return part > 0, part * ticks


def _chains(study: Study, order: Ints, lanes: Ints, streams: Bools) -> tuple[Bools, Floats]:
    """Finds runs of streaming kernels. Gives their dispatches, and each one's cut."""
    at = np.flatnonzero(streams[order])
    rows, cuts = order[at], np.zeros(len(order))
    if not len(at):
        return cuts > 0, cuts
    begins = np.append(True, (np.diff(at) > 1) | (np.diff(lanes[at]) != 0))
    index = np.arange(len(at))
    begins = (index - np.maximum.accumulate(index * begins)) % _LONGEST_CHAIN == 0
    firsts, chain, ticks = np.flatnonzero(begins), np.cumsum(begins) - 1, study.ledger.weights[rows]
    # One kernel that is launched over and over is a benchmark's loop, or an iteration.
    kernel = study.ledger.kernel_row[rows]
    differ = np.maximum.reduceat(kernel, firsts) > np.minimum.reduceat(kernel, firsts)
    fusible = (np.bincount(chain) >= _SHORTEST_CHAIN) & (
        differ | study.places.operator.where(bool)[rows[firsts]]
    )
    part = _FUSED_PART * (1 - np.maximum.reduceat(ticks, firsts) / sums_by(chain, ticks)) * fusible
    cuts[rows] = part[chain] * ticks
    return cuts > 0, cuts
