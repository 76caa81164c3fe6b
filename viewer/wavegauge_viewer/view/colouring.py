"""Which colour each dispatch gets. Runs that are shown together share their colours."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wavegauge.arrays import MISSING, Bools, Ints
from wavegauge.hardware.ceiling import LIMITERS
from wavegauge.text.kernel_names import without_suffix
from wavegauge.text.wording import spaced
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.state import ColourBy
from wavegauge_viewer.view.theme import CATEGORIES, MINOR_TINTS, Pixels

_OTHERS = {"kernel": "other kernels", "queue": "other queues", "limiter": "limiter unknown"}
_TINTED_KERNELS = 400


@dataclass(frozen=True, eq=False)
class Colouring:
    names: tuple[str, ...]
    colours: Pixels
    """One for each name, but the last name, which is for everything else, has all of `MINOR_TINTS`."""
    of_groups: tuple[Ints, ...]
    """For each run, the position among the names of each of its `Groups`."""
    tints: tuple[Ints, ...]
    """For each run, which of `MINOR_TINTS` each dispatch has, or else 0; with a last entry for MISSING."""
    of_dispatches: tuple[Pixels, ...]
    """Likewise."""


def colouring(documents: Sequence[Document], by: ColourBy) -> Colouring:
    """Gives each dispatch its colour. Lifetime colours single waves only; all else then goes by kernel."""
    if by in ("auto", "lifetime"):
        one_kernel = all(len(document.short_names) <= 1 for document in documents)
        many_queues = (len(set(document.groups.queue) - {MISSING}) > 1 for document in documents)
        by = "queue" if one_kernel and any(many_queues) else "kernel"
    keyed = [_keys(document, by) for document in documents]
    time: Counter[str | int | None] = Counter()
    for document, keys in zip(documents, keyed, strict=True):
        table, group = document.trace.dispatches, document.groups.of_dispatch[:-1]
        totals = np.bincount(group, table.end_ticks - table.start_ticks + 1, len(keys))
        for (key, _), ticks in zip(keys, totals, strict=True):
            time[key] += ticks
    del time[None]
    ranked = [key for key, _ in time.most_common(len(CATEGORIES))]
    ranked = ranked if by == "kernel" else sorted(ranked, key=lambda key: int(str(key)))
    labels = {key: label for keys in reversed(keyed) for key, label in keys}
    # A limiter keeps its colour from trace to trace.
    chosen = [CATEGORIES[int(str(key)) if by == "limiter" else i] for i, key in enumerate(ranked)]
    colours = np.array([*chosen, *MINOR_TINTS], np.uint32)
    of_groups = tuple(
        np.array([ranked.index(k) if k in ranked else len(ranked) for k, _ in keys]) for keys in keyed
    )
    places = [mine[d.groups.of_dispatch] for d, mine in zip(documents, of_groups, strict=True)]
    is_minor = [(place == len(ranked)) & (by == "kernel") for place in places]
    tints = _tints(documents, is_minor)
    return Colouring(
        (*(labels[key] for key in ranked), _OTHERS[by]),
        colours,
        of_groups,
        tints,
        tuple(colours[place + tint] for place, tint in zip(places, tints, strict=True)),
    )


def _tints(documents: Sequence[Document], is_minor: Sequence[Bools]) -> tuple[Ints, ...]:
    """Gives each minor kernel the tint that its neighbours on a queue have least often, in all runs alike."""
    number: dict[str, int] = {}
    kernels, neighbours = [], []
    for document, minor in zip(documents, is_minor, strict=True):
        table = document.trace.dispatches
        own = [number.setdefault(without_suffix(name), len(number)) for name in table.kernel.names]
        kernels.append(np.where(minor, np.append(np.array(own, int)[table.kernel.codes], MISSING), MISSING))
        in_order = (
            kernels[-1][np.lexsort((table.queue, table.device))] if minor[:-1].any() else np.zeros(0, int)
        )
        neighbours.append(np.stack([in_order[:-1], in_order[1:]]))
    pairs = np.hstack(neighbours)
    pairs = pairs[:, (pairs != MISSING).all(axis=0) & (pairs[0] != pairs[1])]
    keys, counts = np.unique(
        np.ravel_multi_index(np.hstack([pairs, pairs[::-1]]), (len(number) + 1,) * 2), return_counts=True
    )
    kernel, neighbour = np.divmod(keys, len(number) + 1)
    tint, is_chosen = np.arange(len(number)) % len(MINOR_TINTS), np.zeros(len(number), np.bool_)
    for each in np.argsort(-np.bincount(kernel, counts), kind="stable")[:_TINTED_KERNELS]:
        mine = slice(*np.searchsorted(kernel, [each, each + 1]))
        clashes = np.bincount(
            tint[neighbour[mine]], counts[mine] * is_chosen[neighbour[mine]], len(MINOR_TINTS)
        )
        tint[each], is_chosen[each] = clashes.argmin(), True
    return tuple(np.append(tint, 0).astype(np.int8)[each] for each in kernels)


def _keys(document: Document, by: ColourBy) -> list[tuple[str | int | None, str]]:
    """Gives for each group what it is coloured by, and the label of that."""
    groups, names = document.groups, document.trace.dispatches.kernel.names
    if by == "queue":
        return [(None, "") if q == MISSING else (q, f"queue {q}") for q in groups.queue.tolist()]
    if by == "limiter":
        return [(None, "") if i == MISSING else (i, spaced(LIMITERS[i])) for i in groups.limiter.tolist()]
    return [
        (None, "") if code == MISSING else (without_suffix(names[code]), document.short_names[code])
        for code in groups.kernel.tolist()
    ]
