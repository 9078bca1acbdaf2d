"""A figure as PNG and SVG, laid out once for both."""

import io
import re
import sys
import warnings
from base64 import b64encode
from collections.abc import Callable
from functools import cached_property
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from scorelab.reporting.style import MUTED, use_theme

Drawing = Figure | Callable[[], Figure]

DPI = 300
QUICK_PNG = {"compress_level": 1}
STAMP_INCHES = 0.2
TICKS_AN_INCH = 2
TALL = 12  # inches; shrunk to one printed page, a taller figure could not be read
PIXELS_AN_INCH = 124  # on a wide screen
# A figure without a layout engine takes one from these defaults each time that it is saved.
NO_LAYOUT: dict[Any, bool] = {"figure.constrained_layout.use": False, "figure.autolayout": False}
MISSING_GLYPH = r"Glyph \d+ .*missing from font|Matplotlib currently does not support"


class Picture:
    """A figure as SVG, with the stamp in a strip added below it, and as PNG when that is asked for.

    An SVG keeps its text as text, for the reader's own fonts to show.
    """

    def __init__(self, drawing: Drawing, stamp: str | None) -> None:
        use_theme()
        self._figure = figure = drawing if isinstance(drawing, Figure) else drawing()
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(figure)
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", MISSING_GLYPH)
            for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
                _settle(axis)
            _freeze_layout(figure)
            self._box = _stamp(figure, stamp) if stamp else None
            self.svg = self._saved("svg", metadata={"Date": None})
        others = [w for w in caught if not re.match(MISSING_GLYPH, str(w.message))]
        for warning in others:
            warnings.warn(warning.message, stacklevel=2)
        self._has_glyphs = len(others) == len(caught)

    @cached_property
    def png(self) -> bytes | None:
        """None if no installed font has all of its characters."""
        return self._saved("png", pil_kwargs=QUICK_PNG) if self._has_glyphs else None

    def attributes(self) -> str:
        """Those of an <img> that holds the SVG."""
        width, height = self._figure.get_size_inches()
        tall = ' class="tall"' if height > TALL else ""
        source = f"data:image/svg+xml;base64,{b64encode(self.svg).decode()}"
        return f'src="{source}" width="{round(width * PIXELS_AN_INCH)}"{tall}'

    def _saved(self, kind: str, **options: Any) -> bytes:
        file = io.BytesIO()
        with mpl.rc_context(NO_LAYOUT):
            self._figure.savefig(file, format=kind, dpi=DPI, bbox_inches=self._box, **options)
        return file.getvalue()


def _settle(axis: Axis) -> None:
    """Give an axis a few round ticks, labelled in plain text."""
    locator = axis.get_major_locator()
    if isinstance(locator, ticker.AutoLocator):
        inches = axis.axes.bbox.size[int(axis is axis.axes.yaxis)] / axis.axes.figure.dpi
        most = np.clip(round(TICKS_AN_INCH * inches), 4 if inches > 1 else 2, 8)
        locator.set_params(nbins=most, steps=[1, 2, 5, 10], min_n_ticks=min(most, 3))
    # A logarithmic axis labels itself in mathtext, which the theme turns off.
    if isinstance(axis.get_major_formatter(), ticker.LogFormatterMathtext):
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    if isinstance(axis.get_minor_formatter(), ticker.LogFormatterMathtext):
        axis.set_minor_formatter(ticker.NullFormatter())


def _freeze_layout(figure: Figure) -> None:
    """Lay out now, because savefig would do so again, with a trial draw, for each format."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    with mpl.rc_context(NO_LAYOUT):
        figure.set_layout_engine(None)


def _stamp(figure: Figure, text: str) -> Bbox:
    """Write below the figure's lower edge, and return the box that takes that in."""
    for legend in figure.legends:  # Left alone, these would follow the edge down.
        anchor = legend.get_bbox_to_anchor().transformed(figure.transFigure.inverted())
        legend.set_bbox_to_anchor(anchor, figure.transFigure)
    width, height = figure.get_size_inches()
    place = {"x": 1 - 0.06 / width, "y": -0.04 / height, "ha": "right", "va": "top"}
    figure.text(s=text, size=8, style="italic", color=MUTED, **place)
    return Bbox.from_extents(0, -STAMP_INCHES, width, height)
