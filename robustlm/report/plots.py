"""Plots on matplotlib. Each draws on the axes that it is given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from robustlm.errors import OptionError, require
from robustlm.numerics.matrix import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = "osD^vP<>"
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}  # a legend to the right of its panel
MOST_POINTS = 20_000
MOST_TICKS = 30


def axes(ax: Any, count: int, size: tuple[float, float]) -> list[Any]:
    """The user's axes, or those of a new figure."""
    if ax is None:
        columns = count if count < 4 else 2 if count < 5 else 3
        figure = require("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
        ax = [figure.add_subplot(-(-count // columns), columns, i + 1) for i in range(count)]
    given = list(np.ravel(ax))
    if len(given) < count or not all(hasattr(each, "scatter") for each in given):
        raise OptionError(f"ax= must be {count} matplotlib axes, one for each panel.")
    for each in given[:count]:
        each.spines[["top", "right"]].set_visible(False)
    return given[:count]


def _label(ax: Axes, title: str, x: str, y: str = "") -> None:
    ax.set_title(title, loc="left", fontsize="medium", fontweight="bold", parse_math=False)
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)


def _scatter(ax: Axes, x: Array, y: Array, trimmed: Array) -> None:
    """Of very many rows, draws the extremes and an even sample of the others."""
    shown = np.arange(len(x))
    if len(x) > MOST_POINTS:
        extremes = [np.argpartition(values, 1000)[:1000] for values in (x, -x, y, -y)]
        shown = np.unique(np.concatenate([shown[:: len(x) // MOST_POINTS + 1], *extremes]))
    kept, cut = shown[~trimmed[shown]], shown[trimmed[shown]]
    many = len(shown) > 2000
    draw = partial(ax.scatter, linewidths=0, rasterized=many)
    draw(x[kept], y[kept], s=8 if many else 16, color=COLOURS[0], alpha=0.35 if many else 0.7)
    if cut.size:
        draw(x[cut], y[cut], s=22 if cut.size < 200 else 6, color=COLOURS[1], marker="D", label="down-weighted")


def residuals(ax: Axes, fitted: Array, residual: Array, trimmed: Array) -> None:
    ax.axhline(0, color="0.5", linewidth=0.8)
    _scatter(ax, fitted, residual, trimmed)
    if trimmed.any():
        ax.set_ylim(top=residual.max() + 0.17 * np.ptp(residual))  # room for the legend
        ax.legend(loc="upper left", fontsize="small", handletextpad=0.2)
    _label(ax, "Residuals against fitted", "Fitted value", "Residual")


def tail(ax: Axes, residual: Array) -> None:
    """On log scales a power-law tail is a straight line, and a normal one falls off a cliff."""
    for sign, name, colour, marker in ((1, "above the fit", COLOURS[0], "o"), (-1, "below the fit", COLOURS[2], "s")):
        sizes = np.sort(sign * residual[sign * residual > 0])[::-1]
        if sizes.size:
            ranks = np.unique(np.geomspace(1, max(0.8 * len(sizes), 1), 150).astype(int))
            ax.loglog(sizes[ranks - 1], ranks / len(residual), marker, color=colour, markersize=3, label=name)
    if ax.lines:
        ax.legend(frameon=False, fontsize="small", loc="lower left")
        ax.xaxis.set_minor_formatter("")
    _label(ax, "Tails of the residuals", "Size of residual", "Share of rows beyond it")


def kept_share(ax: Axes, leverage: Array, kept: Array, trimmed: Array) -> None:
    _scatter(ax, leverage, kept, trimmed)
    ax.set_ylim(-0.03, 1.05)
    ax.locator_params(axis="x", nbins=5)
    _label(ax, "Kept share against leverage", "Leverage", "Kept share")


def _points(ax: Axes, x: Array, series: Array, i: int, label: str | None) -> None:
    """`series` is (3, points): estimates, lower bounds and upper bounds."""
    ax.vlines(x, *series[1:], color=COLOURS[i % 8], linewidth=1.3)
    ax.plot(x, series[0], MARKERS[i % 8], color=COLOURS[i % 8], markersize=4.5, label=label)


def _legend(ax: Any, title: str | None = None, **place: Any) -> None:
    """Labels are passed by hand, since matplotlib would hide one that starts with an underscore."""
    lines = [line for line in ax.lines if not line.get_label().startswith("_child")]
    legend = ax.legend(lines, [""] * len(lines), title=title, frameon=False, fontsize="small", **place)
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)
    legend.get_title().set_parse_math(False)


def _crop_extreme_bounds(ax: Axes, series: Iterable[Array]) -> None:
    """One huge row may take a bound far beyond everything else, so it is left to run off the panel."""
    points, lower, upper = np.concatenate(list(series), axis=1)
    room = 2 * np.nanmax([np.ptp(points), *np.median([points - lower, upper - points], axis=1)])
    low, high = ax.get_ylim()
    if room > 0:
        ax.set_ylim(max(low, points.min() - room), min(high, points.max() + room))


def calibration(ax: Axes, series: Mapping[str, tuple[Array, Array]], unit: str) -> None:
    """Each series is the fitted means, and the observed ones with their bounds."""
    for i, (name, (fitted, observed)) in enumerate(series.items()):
        _points(ax, fitted, observed, i, name or None)
    ends = np.percentile(np.concatenate([fitted for fitted, _ in series.values()]), [0, 100])
    ax.plot(ends, ends, color="0.5", linewidth=0.8, zorder=0)
    _crop_extreme_bounds(ax, (observed for _, observed in series.values()))
    if len(series) > 1:
        _legend(ax, loc="upper left")
    _label(ax, "Calibration", f"Fitted {unit}", f"Observed {unit}")


def lift(ax: Axes, fitted: Array, observed: Array, unit: str) -> None:
    bins = np.arange(1, len(fitted) + 1)
    ax.plot(bins, fitted, color=COLOURS[1], marker="_", label="fitted")
    _points(ax, bins, observed, 0, "observed")
    _crop_extreme_bounds(ax, [observed, np.array([fitted] * 3)])
    ax.set_xticks(bins)
    _legend(ax, loc="upper left")
    _label(ax, "Lift", "Bin, from the least prediction to the greatest", unit[:1].upper() + unit[1:])


def lorenz(ax: Axes, exposure: Array, response: Array, gini: float, of: tuple[str, str]) -> None:
    shown = np.unique(np.searchsorted(exposure, np.linspace(0, 1, 2000)).clip(max=len(exposure) - 1))
    ax.plot([0, 1], [0, 1], color="0.5", linewidth=0.8)
    ax.plot(exposure[shown], response[shown], color=COLOURS[0])
    title = f"Lorenz curve, Gini {gini:z.3f}" if np.isfinite(gini) else "No Lorenz curve: the total is not above 0"
    _label(ax, title, f"Share of {of[0]}, least predictions first", f"Share of {of[1]}")


def effect(ax: Any, x: Sequence[Any], series: Mapping[str, Array], curve: bool, names: tuple[str, str, str]) -> None:
    """Each series is (3, len(x)). `names` are those of the x axis, the y axis and the series."""
    for i, (name, values) in enumerate(series.items()):
        if curve:
            ax.fill_between(x, *values[1:], color=COLOURS[i % 8], alpha=0.18, linewidth=0)
            ax.plot(x, values[0], color=COLOURS[i % 8], linestyle=("-", "--")[i // 8 % 2], label=name)
        else:
            _points(ax, np.arange(len(x)) + 0.5 * (i - (len(series) - 1) / 2) / len(series), values, i, name)
    if not curve:
        step = -(-len(x) // MOST_TICKS)
        crowded = sum(len(str(level)) + 2 for level in x[::step]) > 60
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        ax.set_xticks(range(0, len(x), step), list(map(str, x[::step])), parse_math=False, **slant)
        ax.set_xlim(-0.5, len(x) - 0.5)
    if len(series) > 1:
        _legend(ax, names[2], **BESIDE)
    _label(ax, f"Effect of {names[0]}", *names[:2])


def forest(ax: Axes, terms: Sequence[str], series: Mapping[str, Array], x_label: str) -> None:
    """Each series is (3, terms): estimates, lower bounds and upper bounds."""
    ax.axvline(0, color="0.5", linewidth=0.8)
    for i, (name, (estimate, lower, upper)) in enumerate(series.items()):
        y = np.arange(len(terms)) + 0.7 * (i - (len(series) - 1) / 2) / len(series)
        ax.hlines(y, lower, upper, color=COLOURS[i % 8], linewidth=1.5)
        ax.plot(estimate, y, MARKERS[i % 8], color=COLOURS[i % 8], markersize=4.5, label=name)
    ax.set_yticks(range(len(terms)), terms, parse_math=False)
    ax.set_ylim(len(terms) - 0.5, -0.5)
    if len(series) > 1:
        _legend(ax, **BESIDE)
    _label(ax, "Coefficients", x_label)


def path(ax: Axes, thresholds: Array, terms: Sequence[str], changes: Array, default: float, y_label: str) -> None:
    """`changes` is (thresholds, terms), and the first threshold is infinite."""
    steps = np.arange(len(thresholds))
    ax.axhline(0, color="0.5", linewidth=0.8)
    ax.axvline(steps[thresholds == default][0], color="0.5", linewidth=0.8, linestyle="--")
    for i, (term, change) in enumerate(zip(terms, changes.T, strict=True)):
        ax.plot(steps, change, color=COLOURS[i % 8], marker=MARKERS[i % 7], markersize=3.5, label=term)
    ticks = [f"{value:.2g}\n(default)" if value == default else f"{value:.2g}" for value in thresholds[1:]]
    ax.set_xticks(steps, ["none", *ticks])
    _legend(ax, **BESIDE)
    _label(ax, "From the plain fit to hard truncation", "Truncation threshold", y_label)
