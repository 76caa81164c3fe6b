"""A packet log as a sequence, since it has no times."""

from collections.abc import Hashable

import numpy as np

from wavegauge.analysis.packets import decode_log
from wavegauge.arrays import Labels
from wavegauge_viewer.panels.base import marked_up, text_view
from wavegauge_viewer.panels.table import TablePanel
from wavegauge_viewer.panels.table_model import Column, PanelListing
from wavegauge_viewer.session.session import Scope, Session
from wavegauge_viewer.view.document import Document
from wavegauge_viewer.view.theme import GAP_CAUSES, UNKNOWN

_GAP_MAKERS = ("barrier", "cache_flush", "wait")


class PacketsPanel(TablePanel):
    title, key = "Packets", "F7"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.add_reading_pane()
        self.summary, self._paragraphs = text_view(), [""]
        self.body.addWidget(self.summary, 2)
        self.body.setStretch(0, 5)

    def applies_to(self, document: Document) -> bool:
        return bool(document.trace.capture.packet_log)

    def inputs(self, scope: Scope) -> Hashable:
        return None

    def compute(self, scope: Scope) -> PanelListing:
        log = decode_log(scope.document.trace.capture.packet_log)
        packets, buffers = log.packets, {at: each.purpose for each in log.buffers for at in each.packets}
        purposes = (f"`{each.purpose}`: {each.description}" for each in log.buffers)
        self._paragraphs = [*purposes, log.gap_causes, *log.notes]
        names = Labels.of(f"{each.kind.upper()} {each.name}" for each in packets)
        colours = [GAP_CAUSES["barrier"] if each.role in _GAP_MAKERS else UNKNOWN for each in packets]
        fields = Labels.of(", ".join(f"{k}={v}" for k, v in each.fields.items()) for each in packets)
        columns = [
            Column("Packet", np.arange(1, len(packets) + 1), 56),
            Column("Buffer", Labels.of(buffers.get(at, "") for at in range(len(packets))), 110),
            Column("Name", names, 200, swatch=lambda row: colours[row]),
            Column("Meaning", Labels.of(" ".join([each.meaning, *each.warnings]) for each in packets), 420),
            Column("Fields", fields),
        ]
        caption, remark = "Packets, in the order built", ". Yellow ones make gaps."
        return PanelListing(columns, np.arange(len(packets)), caption=caption, remark=remark)

    def present(self, content: PanelListing) -> None:
        super().present(content)
        self.summary.setHtml("".join(f"<p>{marked_up(str(text))}</p>" for text in self._paragraphs))
