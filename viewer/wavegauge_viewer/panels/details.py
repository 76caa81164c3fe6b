"""Everything about the selection, the measured range or, with neither, the trace."""

import re
from collections.abc import Hashable
from html import escape

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QVBoxLayout

from wavegauge.model import gpus
from wavegauge.text.wording import VISIBLE_SHARE, percent, spaced
from wavegauge_viewer.panels.base import Panel, fill, marked_up, text_view
from wavegauge_viewer.session.session import Scope, Session
from wavegauge_viewer.view.code_listing import CodeFilter, has_code
from wavegauge_viewer.view.code_words import leading_places
from wavegauge_viewer.view.description import Description
from wavegauge_viewer.view.descriptions import describe_range, describe_runs, describe_selection
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.theme import GAP_CAUSES, STATE_COLOURS, Theme, css, mix
from wavegauge_viewer.view.words import shortened

_HINTS = [
    ("Wheel, W, S", "zoom about the pointer"),
    ("Drag, A, D", "pan"),
    ("F", "fit the whole trace"),
    ("Click", "select"),
    ("Double-click", "zoom to it, or open its waves"),
    ("Shift+drag", "measure a range"),
    ("N, G, T", "next dispatch, gap, step"),
    ("I", "largest gap"),
    ("L, E", "longest wave, emptiest stretch"),
    ("C", "colour empty slots by cause"),
    ("U", "scale to all wave slots"),
    ("X", "squeeze idle time"),
    ("F1", "all keys"),
]
_DISPATCH_LINKS = {"select_kernel": "Highlight kernel", "calculator": "Calculator", "what_if": "What if…"}
_NAME_CHARACTERS = 1200
_FRAMES = 40


class DetailsPanel(Panel[str]):
    asked = Signal(str)
    """The name of the action that a link stands for."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.text = text_view()
        self.text.setAccessibleName("Details")
        fill(QVBoxLayout(self), self.text)
        self.text.anchorClicked.connect(lambda url: self.asked.emit(url.toString()))
        self.setMinimumWidth(200)

    def applies_to(self, document: Document) -> bool:
        return True

    def inputs(self, scope: Scope) -> Hashable:
        return self.session.state.selection, scope.span_ticks, self.session.state.colour_by

    def compute(self, scope: Scope) -> str:
        session, document = self.session, scope.document
        selection, theme = session.state.selection, session.theme
        links = {"zoom_to_selection": "Zoom to it"} if document.devices else {}
        if selection and selection.run == scope.run:
            description = describe_selection(document, selection, session.clock, in_full=True)
            if selection.kind == "dispatches":
                links |= _DISPATCH_LINKS
            if selection.kind == "instructions":
                links["leading_instruction"] = "Show in the code"
            elif selection.kind in ("dispatches", "kernel", "waves") and has_code(document.trace):
                description.code_links = leading_places(
                    document.code_listing(document.code_filter(selection))
                )
        elif scope.span_ticks:
            description = describe_range(document, *scope.span_ticks, session.clock)
            if has_code(document.trace):
                description.code_links = leading_places(
                    document.code_listing(CodeFilter(span_ticks=scope.span_ticks))
                )
        else:
            description, links = describe_runs(session.runs.documents), {}
            description.rows = list(_HINTS) if document.devices else []
            description.kernels = _leading_kernels(session, scope.run)
            if any(gpus.limits_of(device) is None for device in document.trace.devices):
                links["name_gpu"] = "Name the GPU, to get ceilings…"
        return _html(description, links, theme)

    def present(self, content: str) -> None:
        self.text.setHtml(content)


def _leading_kernels(session: Session, run: int) -> list[tuple[str, float, int]]:
    document, colouring = session.runs.documents[run], session.runs.colouring(session.state.colour_by)
    table = document.trace.dispatches
    places = colouring.of_groups[run][document.groups.of_dispatch[:-1]]
    ticks = np.bincount(places, table.end_ticks - table.start_ticks, len(colouring.names))
    shown = np.flatnonzero(ticks).tolist() if document.devices else []
    return [(colouring.names[i], ticks[i] / ticks.sum(), int(colouring.colours[i])) for i in shown]


def _kernels(kernels: list[tuple[str, float, int]], muted: str) -> str:
    cells = "".join(
        f"<tr><td style='padding-top:3px'>{_swatch(css(rgb))}</td>"
        f"<td align=right style='{muted}; padding:0 6px; white-space:pre'>{escape(percent(share))}</td>"
        f"<td style='font-size:11px; padding-top:1px'>{_breakable(name)}</td></tr>"
        for name, share, rgb in kernels
    )
    table = f"<table cellspacing=1 style='margin-bottom:12px'>{cells}</table>"
    return cells and f"<span style='{muted}'>Share of kernel time</span>{table}"


def _swatch(rgb: str) -> str:
    return f"<span style='background:{rgb}; font-size:8px'>&nbsp;&nbsp;&nbsp;&nbsp;</span>"


def _html(description: Description, links: dict[str, str], theme: Theme) -> str:
    muted = f"color:{css(theme.muted)}"
    title = escape(description.title[:200]).replace("_", "_&#8203;")
    blocks = [
        f"<span style='{muted}'>{escape(description.kind)}</span><br><b style='font-size:15px'>{title}</b>",
        _verdict(description, theme),
        escape(description.headline),
        *_shares(description.shares, theme),
        _rows(description.place, muted),
        *map(marked_up, description.paragraphs),
        " &nbsp;·&nbsp; ".join(
            f"<a href='{name}'>{text.replace(' ', '&nbsp;')}</a>" for name, text in links.items()
        ),
        _kernels(description.kernels, muted),
        _rows(description.rows, muted),
        _stack(description.stack, muted),
    ]
    if description.long_name not in ("", description.title):
        name = escape(shortened(description.long_name, _NAME_CHARACTERS))
        blocks.append(f"<span style='{muted}; font-size:11px'>{name}</span>")
    return "".join(f"<div style='margin-bottom:8px'>{block}</div>" for block in blocks if block)


def _verdict(description: Description, theme: Theme) -> str:
    """Writes what bounds it, and links to the code, in a box."""
    verdict = description.verdict
    parts = [f"<b style='font-size:13px'>{escape(verdict[0])}</b><br>{escape(verdict[1])}"] if verdict else []
    parts += [
        f"<a href='{name}'>{_breakable(shortened(text, 200))}</a>"
        for name, text in description.code_links.items()
    ]
    cell = "".join(f"<div style='margin-bottom:3px'>{part}</div>" for part in parts)
    tint = css(int(mix(theme.background, theme.accent, 0.12)))
    table = f"<table width='100%' cellspacing=0 cellpadding=6 bgcolor='{tint}'>"
    return cell and f"{table}<tr><td>{cell}</td></tr></table>"


def _rows(rows: list[tuple[str, str]], muted: str) -> str:
    cells = "".join(
        f"<tr><td style='{muted}; white-space:pre; padding:1px 10px 1px 0'>{escape(label)}</td>"
        f"<td style='padding:1px 0'>{_breakable(shortened(text, _NAME_CHARACTERS))}</td></tr>"
        for label, text in rows
    )
    return cells and f"<table cellspacing=0 style='margin-bottom:8px'>{cells}</table>"


def _stack(frames: list[tuple[str, bool]], muted: str) -> str:
    """Writes a stack, with the user's own frames in bold."""
    lines = [f"<b>{_breakable(name)}</b>" if own else _breakable(name) for name, own in frames[:_FRAMES]]
    lines += [f"<span style='{muted}'>and {len(frames) - _FRAMES:,} more</span>"] if frames[_FRAMES:] else []
    return "<br>".join([f"<span style='{muted}'>Stack, innermost first</span>", *lines]) if lines else ""


def _breakable(text: str) -> str:
    """Escapes a text, and lets its long names wrap."""
    return re.sub(r"\S{24,}", lambda word: re.sub(r"(_|::|\.)", r"\1&#8203;", word[0]), escape(text))


def _shares(shares: dict[str, float], theme: Theme) -> tuple[str, ...]:
    """Writes a stacked bar, and its key."""
    colours = GAP_CAUSES | theme.shares | {state.name.lower(): rgb for state, rgb in STATE_COLOURS.items()}
    shown = [(name, share, css(colours[name])) for name, share in shares.items() if share >= VISIBLE_SHARE]
    bar = "".join(
        f"<td width='{part:.1%}' bgcolor='{rgb}' style='font-size:9px'></td>" for _, part, rgb in shown
    )
    swatches = (
        f"{_swatch(rgb)}&nbsp;" + f"{spaced(name)} {escape(percent(share))}".replace(" ", "&nbsp;")
        for name, share, rgb in shown
    )
    table = f"<table width='100%' cellspacing=0 cellpadding=0><tr>{bar}</tr></table>"
    return (table, " &nbsp; ".join(swatches)) if shown else ()
