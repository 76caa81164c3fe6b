"""What there is to say about one thing, as plain text for tooltips and the details panel."""

from dataclasses import dataclass, field

from wavegauge.arrays import MISSING


@dataclass
class Description:
    title: str
    kind: str
    rows: list[tuple[str, str]] = field(default_factory=list)
    headline: str = ""
    shares: dict[str, float] = field(default_factory=dict)
    """Of the ledger, or of a gap's causes."""
    paragraphs: list[str] = field(default_factory=list)
    long_name: str = ""
    verdict: tuple[str, ...] = ()
    """What bounds it, and then the evidence."""
    code_links: dict[str, str] = field(default_factory=dict)
    """The leading places in its code, by the name of the action that goes there."""
    place: list[tuple[str, str]] = field(default_factory=list)
    """Where in the program it belongs."""
    stack: list[tuple[str, bool]] = field(default_factory=list)
    """The innermost first, each with whether it is the user's own code."""
    kernels: list[tuple[str, float, int]] = field(default_factory=list)
    """What the timeline's colours stand for: a name, its share of kernel time, and its colour."""

    def add(self, label: str, value: object, text: str = "") -> None:
        """Leaves out what the trace does not say."""
        if value != MISSING and value != "":
            self.rows.append((label, text or str(value)))

    def lines(self) -> tuple[str, ...]:
        return (
            self.title,
            *filter(None, [self.headline]),
            *(f"{label}: {text}" for label, text in [*self.place[:4], *self.rows[: 3 if self.place else 6]]),
        )
