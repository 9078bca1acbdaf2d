"""The one figure theme, and helpers that keep users' labels as plain text."""

import io
import math
import textwrap
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.legend import Legend
from matplotlib.rcsetup import cycler

from scorelab.responses import TOTAL

Label = TypeVar("Label", bound=Hashable)

INK = "#222222"
MUTED = "#666666"
WIDTH = 5.0  # inches: one and a half columns of a journal, and still legible on a phone

# Okabe and Ito's colour-blind-safe set without its yellow, then four of Tol's muted colours.
PALETTE = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#332288", "#882255", "#999933", "#888888"),
)

# matplotlib's own font lacks the scripts of South and East Asia. These fill in where installed.
FALLBACK_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans Thai", "Noto Sans Devanagari", "Noto Sans Bengali"),
    *("Noto Sans Tamil", "Arial Unicode MS", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
    *("Leelawadee UI", "Nirmala UI"),
)

THEME: dict[Any, Any] = {
    "text.parse_math": False,
    "text.hinting": "no_hinting",  # Labels are then as wide when drawn as when laid out.
    "text.color": INK,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "figure.figsize": (WIDTH, 3.2),
    "figure.titlesize": 11,
    "figure.labelsize": 9,
    "figure.constrained_layout.use": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.edgecolor": "#999999",
    "axes.labelcolor": INK,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # A fixed height spares measuring every axis at every draw.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ebebeb",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "xtick.bottom": False,
    "ytick.left": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.title_fontsize": 8.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "scorelab",
}


class _Displayed(Figure):
    """Jupyter shows a plain Figure only once pyplot has drawn something."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=124)
        return file.getvalue()


def use_theme() -> None:
    """Make the theme matplotlib's default."""
    installed = set(fontManager.get_font_names())
    mpl.rcParams.update(THEME)
    mpl.rcParams["font.family"] = ["sans-serif", *(f for f in FALLBACK_FONTS if f in installed)]


def colours(labels: Iterable[Label]) -> dict[Label, str]:
    """A colour for each label, by its place in the list. The total group is always ink.

    The first ten are told apart with any colour vision; lighter and darker shades of them
    follow, for thirty distinct colours.
    """
    labels = list(dict.fromkeys(labels))
    shades = [
        to_hex((r * keep + white, g * keep + white, b * keep + white))
        for keep, white in [(1.0, 0.0), (0.55, 0.45), (0.55, 0.0)]
        for r, g, b in map(to_rgb, PALETTE)
    ]
    others = [label for label in labels if label != TOTAL]
    chosen = {label: shades[i % len(shades)] for i, label in enumerate(others)}
    return {label: chosen.get(label, INK) for label in labels}


def panels(
    n: int, columns: int = 3, width: float = 3.2, height: float = 2.6, **subplots: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of n panels in rows of `columns`, each panel `width` by `height` inches."""
    use_theme()
    columns = max(1, min(columns, n))
    rows = max(1, math.ceil(n / columns))
    figure = _Displayed(figsize=(columns * width, rows * height))
    FigureCanvasAgg(figure)
    axes = list(figure.subplots(rows, columns, squeeze=False, **subplots).flat)
    for spare in range(n, len(axes)):
        axes[spare].remove()
        axes[spare - columns].tick_params(labelbottom=True)
    return figure, axes[:n]


def legend(
    owner: Axes | Figure, handles: Sequence[Artist], labels: Iterable[object], **options: Any
) -> Legend:
    """A legend that keeps every label, "_rest" included. A figure's goes below its panels."""
    texts = [str(label) for label in labels]
    if isinstance(owner, Figure):
        inches_each = 0.6 + 0.075 * max(map(len, texts), default=0)
        fit = max(1, min(len(texts), int(owner.get_figwidth() / inches_each)))
        options = {"loc": "outside lower center", "ncols": fit} | options
    return owner.legend(list(handles), texts, **options)


def wrap(label: object, width: int = 24) -> str:
    """The whole label, on lines of at most `width` characters."""
    return textwrap.fill(str(label), width)


def shorten(label: object, width: int = 24) -> str:
    """The label in at most `width` characters. Its end is kept, since labels often differ there."""
    text = " ".join(str(label).split())
    if len(text) <= width:
        return text
    tail = (width - 1) // 3
    return f"{text[: width - 1 - tail]}…{text[len(text) - tail :]}"
