"""Charts, drawn by matplotlib. In a page they are SVG, and their titles and legends are HTML."""

import io
import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, FuncFormatter, MaxNLocator, NullLocator

from tutelage.reporting.curves import Band, Curve, thin, thin_band
from tutelage.reporting.markup import Content, Html, join, tag

Draw: TypeAlias = Callable[[Axes], object]

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""Of Okabe and Ito's palette, which people with any common colour blindness tell apart."""

DASHES = ((), (4.0, 1.5))
MAX_PENS = len(COLOURS) * len(DASHES)

SMALL, LARGE, TALL = (340, 190), (530, 300), (340, 250)
"""In points, each of which takes about one pixel."""

INK, SOFT, RULE = "#1d232b", "#59626e", "#e6e8eb"

STYLE: dict[str, Any] = {
    "font.size": 12,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "path.simplify": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.edgecolor": "#aab1ba",
    "axes.labelcolor": SOFT,
    "axes.xmargin": 0.02,
    "axes.ymargin": 0.07,
    "grid.color": RULE,
    "legend.frameon": False,
    "xtick.color": "#aab1ba",
    "xtick.labelcolor": SOFT,
    "ytick.labelcolor": SOFT,
    "ytick.major.size": 0,
} | {f"axes.spines.{side}": False for side in ("left", "top", "right")}

FEW = 25
"""Points that are few enough to be marked."""


class Pen(NamedTuple):
    colour: str
    dashes: tuple[float, ...] = ()

    @classmethod
    def numbered(cls, number: int) -> "Pen":
        return cls(COLOURS[number % len(COLOURS)], DASHES[number // len(COLOURS) % len(DASHES)])

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": (0, self.dashes) if self.dashes else "-"}

    def labelled(self, name: str) -> Html:
        dashes = " ".join(str(2 * length) for length in self.dashes) or "none"
        stroke = tag("path", d="M0 4h26", stroke=self.colour, stroke_dasharray=dashes)
        swatch = tag("svg.swatch", stroke, width="26", height="8", stroke_width="3")
        return join([swatch, name])


DEMONSTRATED = Pen("#b4bbc4")


def legend(entries: Sequence[tuple[Pen, str]]) -> Html:
    return tag("ul.legend", (tag("li", pen.labelled(name)) for pen, name in entries))


@contextmanager
def styled() -> Iterator[None]:
    """Whatever the user's own matplotlib settings are."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser chooses the font.
        yield


def new_axes(size: tuple[int, int]) -> Axes:
    axes = Figure(figsize=(size[0] / 72, size[1] / 72)).add_subplot()
    for axis, ticks in ((axes.xaxis, size[0] // 65), (axes.yaxis, size[1] // 45)):
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
        axis.set_major_formatter(_Ticks())
    return axes


class Easel:
    """Draws the charts of one page, in which the names of clip paths must all differ."""

    def __init__(self) -> None:
        self._numbers = itertools.count()

    def small(self, draw: Draw, description: str) -> Html:
        return self._svg(draw, SMALL, description)

    def large(self, draw: Draw, description: str) -> Content:
        """Drawn twice, since its labels would be too small if it were shrunk to fit a phone."""
        sizes = {"div.wide": LARGE, "div.narrow": TALL}
        return [tag(name, self._svg(draw, size, description)) for name, size in sizes.items()]

    def _svg(self, draw: Draw, size: tuple[int, int], description: str) -> Html:
        text, (width, height) = io.StringIO(), size
        with styled(), matplotlib.rc_context({"svg.hashsalt": str(next(self._numbers))}):
            draw(axes := new_axes(size))
            low, high = axes.get_ylim()
            label = axes.yaxis.get_major_formatter()
            longest = max((len(label(y)) for y in axes.get_yticks() if low <= y <= high), default=0)
            left = max(12 + 7.5 * longest, 26)
            axes.set_position((left / width, 40 / height, 1 - (left + 12) / width, 1 - 48 / height))
            assert isinstance(axes.figure, Figure)
            axes.figure.savefig(text, format="svg", transparent=True)
        inside = text.getvalue().partition("</defs>")[2].rpartition("</svg>")[0]
        box = f"0 0 {width} {height}"
        return tag("svg", Html(_shortened(inside)), viewBox=box, role="img", aria_label=description)


def plot(axes: Axes, curve: Curve, pen: Pen, bins: int, **style: Any) -> None:
    marked = len(curve.x) <= (1 if "alpha" in style else FEW)
    marks = {"marker": "o", "markersize": 6 if len(curve.x) == 1 else 3.5} if marked else {}
    width = 1.8 if len(curve.x) <= 2 * bins else 1.0
    drawn: dict[str, Any] = pen.line | marks | {"linewidth": width} | style
    axes.plot(*thin(curve, bins), **drawn)


def shade(axes: Axes, bands: Sequence[tuple[Band, Pen]], bins: int, whole: bool) -> None:
    """Unless `whole`, the chart makes little room for a band, since an interval over few seeds is
    wide enough to flatten the curves."""
    low, high = axes.get_ylim()
    for band, pen in bands:
        if len(band.x) == 1:
            axes.vlines(*band, color=pen.colour, alpha=0.35, linewidth=5)
        else:
            axes.fill_between(*thin_band(band, bins), color=pen.colour, alpha=0.14, linewidth=0)
    if not whole and any(len(band.x) > 1 for band, _ in bands):
        (least, most), room = axes.get_ylim(), 0.12 * (high - low)
        axes.set_ylim(max(least, low - room), min(most, high + room))


def logarithmic(axes: Axes) -> None:
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(_Ticks())
    axes.yaxis.set_minor_locator(NullLocator())


def histogram(axes: Axes, values: np.ndarray, edges: np.ndarray, pen: Pen, filled: bool) -> None:
    """Of shares, so that samples of any size compare."""
    shares = np.histogram(values, edges)[0] / len(values)
    if filled:
        axes.bar((edges[:-1] + edges[1:]) / 2, shares, 0.88 * np.diff(edges), color=pen.colour)
    else:
        axes.stairs(shares, edges, linewidth=1.8, zorder=2, **pen.line)
    in_percent(axes)


def in_percent(axes: Axes) -> None:
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.3g}%"))


def whole_percent_range(axes: Axes) -> None:
    axes.set_ylim(-0.03, 1.03)
    axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
    in_percent(axes)


def edges_of(values: np.ndarray, bins: int = 25) -> np.ndarray:
    """Whole numbers get bins of whole widths."""
    low, high = float(values.min()), float(values.max())
    if (values % 1 == 0).all() and max(-low, high) < 2**40:
        width = (high - low) // bins + 1
        return np.arange(low - 0.5, high + width, width)
    room = max(0, 1e-4 * max(-low, high) - (high - low))
    return np.linspace(low - room, high + room, bins + 1)


class _Ticks(Formatter):
    """0, 5k, 10k: all the ticks of an axis have one unit, unless they are far smaller."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        assert self.axis is not None
        reach = max(map(abs, self.axis.get_view_interval()))
        text = f"{0 if abs(x) < 1e-15 * min(reach, 1) else x:.6g}"
        for least, unit, letter in ((1e4, 1e3, "k"), (1e6, 1e6, "M"), (1e9, 1e9, "G")):
            if least <= reach and unit / 10 <= abs(x) < 1e12:
                text = f"{x / unit:.6g}{letter}"
        return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−")


def _shortened(svg: str) -> str:
    """Without the groups' names, which repeat, or digits that no screen shows. The text takes the
    page's font."""

    def element(found: re.Match[str]) -> str:
        text = re.sub(r'(?<=^<g) id="[^"]*"|font-family: [^;"]*;?', "", found[0])
        if text.startswith("<path"):
            text = re.sub(r"(\.\d)\d+(?=\s)", r"\1", text)
        return " ".join(text.split())

    return re.sub(r">\s+<", "><", re.sub(r"<[^>]*>", element, svg))
