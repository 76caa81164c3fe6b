"""Starts Qt, with or without a display, and holds the little drawing that every lane needs."""

import os
import re
import sys
from collections.abc import Callable
from functools import cache, lru_cache, partial, wraps
from importlib.resources import files
from typing import Any, TypeVar, cast

import numpy as np
from PySide6.QtCore import QObject, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QFontMetricsF, QImage, QPaintEngine, QPainter
from PySide6.QtWidgets import QApplication

from wavegauge_viewer.view.theme import Pixels

T = TypeVar("T", bound=QObject)
F = TypeVar("F", bound=Callable[..., Any])

TEXT_PX = 12
CAPTION_PX = 11
SMALL_PX = 10
_TELLING_END = re.compile(r"<[^<>]*>$|(?<=…)[^…<]+$")


def application(*, headless: bool) -> QApplication:
    existing = QApplication.instance()
    if isinstance(existing, QApplication):
        return existing
    # Windows' offscreen plugin draws text badly, and its usual one needs no screen.
    offscreen = headless and os.name != "nt"
    app = QApplication([sys.argv[0], *(["-platform", "offscreen"] if offscreen else [])])
    app.setApplicationName("wavegauge")
    app.setOrganizationName("wavegauge")
    return app


def configured(target: T, **properties: object) -> T:
    """Sets Qt properties. A constructor takes them too, but PySide's type stubs omit the inherited ones."""
    for name, value in properties.items():
        target.setProperty(name, value)
    return target


def guarded(override: F) -> F:
    """Reports the exceptions of a method that Qt calls, since one that escapes can crash PySide."""

    @wraps(override)
    def call(*args: Any) -> Any:
        try:
            return override(*args)
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
            return False if override.__name__ == "eventFilter" else None

    return cast(F, call)


@cache
def _family() -> str:
    """Loads the font that comes with the install, so that pictures are alike everywhere."""
    folder = files("font_roboto") / "files"
    ids = [QFontDatabase.addApplicationFont(str(folder / f"Roboto-{n}.ttf")) for n in ("Regular", "Bold")]
    return QFontDatabase.applicationFontFamilies(ids[0])[0]


@cache
def font(size_px: int = TEXT_PX, bold: bool = False) -> QFont:
    made = QFont(_family())
    made.setPixelSize(size_px)
    made.setBold(bold)
    # Without hinting, text takes the same room on screen, in a scaled picture and on paper.
    made.setHintingPreference(QFont.HintingPreference.PreferVerticalHinting)
    made.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    return made


@cache
def code_font() -> QFont:
    """Gives the system's font of fixed width. Pictures do not use it, since it differs between machines."""
    made = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    made.setStyleHint(QFont.StyleHint.Monospace)
    made.setPixelSize(CAPTION_PX)
    return made


@lru_cache(maxsize=4096)
def colour(rgb: int, alpha: int = 255) -> QColor:
    return QColor(rgb >> 16 & 255, rgb >> 8 & 255, rgb & 255, alpha)


@lru_cache(maxsize=8192)
def text_width_px(text: str, size_px: int = TEXT_PX, bold: bool = False) -> float:
    return QFontMetricsF(font(size_px, bold)).horizontalAdvance(text)


@lru_cache(maxsize=8192)
def _elided(text: str, width_px: int, size_px: int, bold: bool, keeps_end: bool) -> str:
    metrics, end = QFontMetricsF(font(size_px, bold)), _TELLING_END.search(text) if keeps_end else None
    kept = end[0] if end and metrics.horizontalAdvance(end[0]) < 0.7 * width_px else ""
    room_px = width_px - metrics.horizontalAdvance(kept)
    return metrics.elidedText(text.removesuffix(kept), Qt.TextElideMode.ElideRight, room_px) + kept


def draw_text(
    painter: QPainter,
    x: float,
    middle_y: float,
    text: str,
    ink: int,
    *,
    size_px: int = TEXT_PX,
    bold: bool = False,
    max_px: float = 1e9,
    align: float = 0,
    keeps_end: bool = False,
) -> float:
    """Draws one line of plain text, cut to `max_px`. `align` 1 ends it at x. Gives its width."""
    # A hair space keeps the two hyphens of a flag from looking like a dash.
    text = " ".join(text[:400].splitlines()).replace(" --", " -\u200a-")
    if text_width_px(text, size_px, bold) > max_px:
        text = _elided(text, int(max_px) // 4 * 4, size_px, bold, keeps_end)
    width_px = text_width_px(text, size_px, bold)
    painter.setFont(font(size_px, bold))
    painter.setPen(colour(ink))
    painter.drawText(QPointF(round(x - align * width_px), round(middle_y + size_px * 0.36)), text)
    return width_px


draw_caption = partial(draw_text, size_px=CAPTION_PX)
draw_small = partial(draw_text, size_px=SMALL_PX)


def draw_pixels(painter: QPainter, box: QRectF, pixels: Pixels) -> None:
    """Stretches rows of 0xFFRRGGBB over a box, with no smoothing."""
    pixels = np.ascontiguousarray(pixels)
    height, width = pixels.shape
    image = QImage(pixels.data, width, height, 4 * width, QImage.Format.Format_RGB32)
    # A PDF keeps the image until the page ends, when the array is gone.
    is_raster = painter.paintEngine().type() == QPaintEngine.Type.Raster
    painter.drawImage(box, image if is_raster else image.copy())


def draw_triangle(painter: QPainter, x: float, y: float, ink: int, *, opened: bool) -> None:
    corners = ((-4, -2), (4, -2), (0, 3)) if opened else ((-2, -4), (3, 0), (-2, 4))
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour(ink))
    painter.drawPolygon([QPointF(x + dx, y + dy) for dx, dy in corners])
    painter.restore()
