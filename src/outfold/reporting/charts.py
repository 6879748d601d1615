"""Chart specifications, which `assets/charts.js` draws with BokehJS, and builders for the common kinds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import msgspec
import numpy as np

from outfold.data.table import Array

type Values = Sequence[Any] | Array  # numbers; None and NaN are not drawn
type Bounds = tuple[Values, Values]

PALETTE_SIZE = 20  # the number of --series-N colors in report.css
_RESOLUTION_DIGITS = 5


class Axis(msgspec.Struct, omit_defaults=True):
    """An axis. With `labels` it is categorical, and its coordinates are their indices."""

    title: str = ""
    labels: Sequence[str] | None = None
    edge_labels: Sequence[str] | None = None  # replace `labels` on the axis, at the lower edge of each bin
    is_ordered: bool = False  # whether labels can be skipped if they do not all fit
    is_percent: bool = False
    is_log: bool = False
    is_integer: bool = False
    limits: tuple[float, float] | None = None  # by default, the range of the data
    references: Sequence[float] = ()  # drawn as dotted lines


class Series(msgspec.Struct, omit_defaults=True):
    """Marks of one color, which is the name of a variable in report.css. A `name` adds a legend entry."""

    mark: Literal["line", "line_points", "points", "scatter", "bars", "reference"]
    x: Values
    y: Values
    name: str = ""
    color: str = "primary"
    bounds: Bounds | None = None  # drawn as error bars
    width: float = 0.8  # of bars, in units of x
    is_stacked: bool = False  # whether bars start at the top of the previous stacked series
    shades: Values | None = None  # from 0 to 1; colors each scatter point on the low-to-high scale
    notes: Sequence[str] | None = None  # added to each mark's tooltip


@dataclass(frozen=True)
class Chart:
    """A chart. `lower_series` are drawn in a panel under `series`, against the same x axis and `lower_axis`."""

    series: Sequence[Series]
    x_axis: Axis = field(default_factory=Axis)
    y_axis: Axis = field(default_factory=Axis)
    lower_series: Sequence[Series] = ()
    lower_axis: Axis = field(default_factory=Axis)
    is_horizontal: bool = False  # whether x runs from the top down, and y from left to right
    height: int = 260  # in pixels

    @property
    def legend(self) -> list[tuple[str, str]]:
        """The name and color of each named series."""
        return list({series.name: series.color for series in (*self.series, *self.lower_series) if series.name}.items())

    @property
    def has_off_scale_points(self) -> bool:
        """Whether a point lies beyond the limits of the y axis, and so is drawn as a triangle at the limit."""
        low, high = self.y_axis.limits or (-np.inf, np.inf)
        points = (np.asarray(series.y, float) for series in self.series if series.mark.endswith("points"))
        return any(((y < low) | (y > high)).any() for y in points)

    @cached_property
    def json(self) -> str:
        """The specification, as JSON that is safe inside a script element."""
        series = {key: [_round_series(item) for item in getattr(self, key)] for key in ("series", "lower_series")}
        encoded = msgspec.json.encode(vars(self) | series, enc_hook=lambda value: value.tolist())
        return encoded.decode().replace("<", "\\u003c")


def get_series_color(index: int) -> str:
    """Return the color of the series or class at `index`."""
    return f"series-{index % PALETTE_SIZE}"


def build_line_chart(
    x: Values,
    lines: Mapping[str, Values],
    *,
    intervals: Mapping[str, Bounds] | None = None,
    points: Collection[str] = (),
    bars: Values | None = None,
    bar_title: str = "",
    x_title: str = "",
    y_title: str = "",
    percent: Literal["", "x", "y", "xy"] = "",
    references: Sequence[float] = (),
    diagonal: bool = False,
    ordered: bool = True,
    height: int = 280,
) -> Chart:
    """Build a chart of lines or points, optionally with intervals and above bars.

    Parameters
    ----------
    x : sequence of float or str
        The coordinates, or category labels, that all series share.
    lines : mapping
        The values of each series, by name.
    intervals : mapping, optional
        The lower and upper bounds of some series, by name.
    points : collection of str
        The names of the series to draw without a connecting line.
    bars : sequence of float, optional
        The size of each x, such as its exposure, drawn in a lower panel.
    bar_title, x_title, y_title : str
        The axis titles.
    percent : {"", "x", "y", "xy"}
        The axes whose values are fractions.
    references : sequence of float
        The y values of dotted lines.
    diagonal : bool, default=False
        Draw the line y = x.
    ordered : bool, default=True
        Whether category labels have an order. If not, none is skipped and no series has a connecting line.
    height : int, default=280
        The height in pixels.
    """
    labels = [str(label) for label in x] if any(isinstance(label, str) for label in x) else None
    positions = np.asarray(x, float) if labels is None else np.arange(len(labels))
    line_mark: Any = "line_points" if len(x) <= 40 else "line"
    series = [
        Series(
            line_mark if ordered and name not in points else "points",
            positions,
            values,
            name if len(lines) > 1 else "",
            get_series_color(index),
            (intervals or {}).get(name),
        )
        for index, (name, values) in enumerate(lines.items())
    ]
    is_integer = "x" not in percent and not (positions % 1).any()
    bar_width = 0.8 * min(np.diff(np.unique(positions)), default=1)
    return Chart(
        [build_diagonal(positions), *series] if diagonal else series,
        Axis(x_title, labels, is_ordered=ordered, is_percent="x" in percent, is_integer=is_integer),
        Axis(y_title, is_percent="y" in percent, references=references),
        [] if bars is None else [Series("bars", positions, bars, color="grey", width=bar_width)],
        Axis(bar_title),
        height=height,
    )


def build_bar_chart(
    labels: Sequence[object],
    bars: Mapping[str, Values],
    *,
    intervals: Mapping[str, Bounds] | None = None,
    title: str = "",
    percent: bool = False,
    references: Sequence[float] = (),
    horizontal: bool = False,
) -> Chart:
    """Build a chart with a group of bars for each label.

    Parameters
    ----------
    labels : sequence
        The categories.
    bars : mapping
        The values of each series, by name.
    intervals : mapping, optional
        The lower and upper bounds of some series, by name.
    title : str
        The title of the value axis.
    percent : bool, default=False
        Whether the values are fractions.
    references : sequence of float
        The values of dotted lines.
    horizontal : bool, default=False
        List the labels from the top down, which suits long ones.
    """
    series = [
        Series("bars", [], values, name if len(bars) > 1 else "", get_series_color(index), (intervals or {}).get(name))
        for index, (name, values) in enumerate(bars.items())
    ]
    return Chart(
        group_bars(series),
        Axis(labels=[str(label) for label in labels]),
        Axis(title, is_percent=percent, references=references),
        is_horizontal=horizontal,
        height=50 + (14 + 8 * len(bars)) * len(labels) if horizontal else 260,
    )


def group_bars(series: Sequence[Series]) -> list[Series]:
    """Return `series` with their bars positioned side by side in each category."""
    width = 0.8 / len(series)
    return [
        msgspec.structs.replace(item, x=np.arange(len(item.y)) + (index + 0.5) * width - 0.4, width=width)
        for index, item in enumerate(series)
    ]


def build_diagonal(values: Values) -> Series:
    """Build the dotted line y = x over the range of `values`."""
    ends = [min(values, default=0), max(values, default=0)]
    return Series("reference", ends, ends)


def _round_series(series: Series) -> Series:
    return msgspec.structs.replace(
        series,
        x=_round_values(series.x),
        y=_round_values(series.y),
        bounds=series.bounds and tuple(map(_round_values, series.bounds)),
        shades=None if series.shades is None else np.round(series.shades, 2),
    )


def _round_values(values: Values) -> list[float]:
    """Round `values` to the significant digits that resolve their range, to keep the page small."""
    numbers = np.asarray(values, float)
    finite = numbers[np.isfinite(numbers)] / 2
    spread = np.ptp(finite) if finite.size else 0
    digits = _RESOLUTION_DIGITS + (round(np.log10(np.abs(finite).max() / spread)) if spread else 0)
    return [
        int(value) if value.is_integer() and abs(value) < 1e9 else float(f"{value:.{digits}g}")
        for value in numbers.tolist()
    ]
