"""Figures. This is the only module that loads matplotlib, and it never touches pyplot's state unless asked to."""

from __future__ import annotations

import io
import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TypeVar

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator
from sympy import Expr, Symbol

from bayessym.algebra.arrays import Doubles
from bayessym.algebra.symbols import Label, unknowns
from bayessym.algebra.text import as_text
from bayessym.errors import InputError, Refusal
from bayessym.plots import bar_charts, density_curves, sweeps
from bayessym.posterior.inference import Inference
from bayessym.posterior.joint_tables import masses
from bayessym.posterior.problem import Curve, Figure, deep
from bayessym.writing.names import OPEN, Names, clean
from bayessym.writing.words import Words

JAPANESE_FONTS = (
    "IPAexGothic",
    "IPAGothic",
    "Noto Sans CJK JP",
    "Noto Sans JP",
    "Hiragino Sans",
    "Yu Gothic",
    "Meiryo",
    "IPAexMincho",
)
BEFORE, AFTER = "#8a8a8a", "#1f5fa8"
FURTHER = ("#d9822b", "#3a9160", "#8e5aa8", "#b8403a")
Style = dict[str, object]  # matplotlib's keywords
Drawn = TypeVar("Drawn")
Series = tuple[str, Inference, Style]  # the legend's entry, the posterior, and how it is drawn


@cache
def _japanese_font() -> str | None:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return next((name for name in JAPANESE_FONTS if name in installed), None)


def _text(text: str) -> Style:
    """A user's text is never read as mathematics, and gets a font that has its characters."""
    return {
        "parse_math": False,
        "fontfamily": ["DejaVu Sans", *filter(None, [not text.isascii() and _japanese_font()])],
    }


def _axis_label(set_label: Callable[..., object], value: Expr | None, name: str) -> None:
    tex = Names().tex(value.name) if isinstance(value, Symbol) else OPEN
    set_label(clean(name), **_text(name)) if OPEN in tex else set_label(f"${tex}$")


def _series(inference: Inference, figure: Figure, words: Words) -> list[Series]:
    if figure.learning:
        stages = density_curves.stages(inference)
        colours = matplotlib.colormaps["Blues"](np.linspace(0.35, 1, len(stages)))
        return [
            (words["legend_draws"].format(count=n), stage, {"color": c})
            for (n, stage), c in zip(stages, colours, strict=True)
        ]
    model = inference.model
    drawn = "_predictive" * (not unknowns(figure.values[0]) <= model.informed_set and bool(model.likelihoods))
    before: Series = (words[f"legend_prior{drawn}"], inference.prior, {"color": BEFORE, "linestyle": "--"})
    return (
        [before, (words[f"legend_posterior{drawn}"], inference, {"color": AFTER})]
        if model.observations
        else [(before[0], inference, {"color": AFTER})]
    )


def _available(series: Sequence[Series], make: Callable[[Inference], Drawn]) -> list[tuple[str, Drawn, Style]]:
    """An improper prior has no curve, and is left out. The last of the series must exist."""
    found = []
    for label, inference, style in series:
        try:
            with inference.working():
                found.append((label, make(inference), style))
        except Refusal:
            if inference is series[-1][1]:
                raise
    return found


def _along_the_axis(values: Iterable[Expr]) -> list[Expr]:
    """Numbers go in order of size, and labels in the order given."""
    distinct = list(dict.fromkeys(values))
    return distinct if any(isinstance(value, Label) for value in distinct) else sorted(distinct)


def _bars(ax: Axes, series: Sequence[Series], x: Expr, cumulative: bool) -> None:
    found = _available(series, lambda inference: density_curves.bulk(inference, x))
    values = _along_the_axis(value for _, own, _ in found for value in own)
    _side_by_side(
        ax, values, _available(series, lambda one: density_curves.bars(one, x, values, cumulative)), cumulative
    )


def _side_by_side(
    ax: Axes,
    values: Sequence[Expr],
    rows: Sequence[tuple[str, Sequence[float] | Doubles, Style]],
    cumulative: bool = False,
) -> None:
    words = any(isinstance(value, Label) for value in values)
    places = np.arange(len(values)) if words else np.array([float(value) for value in values])
    room = 0.8 * min(np.diff(places), default=1.0) / len(rows)
    for j, (label, heights, style) in enumerate(rows):
        if cumulative:
            ax.step(places, heights, where="post", label=label, **style)
        elif len(values) > 60:
            ax.step(places, heights, where="mid", label=label, **style)
        else:
            ax.bar(places + (j - (len(rows) - 1) / 2) * room, heights, room, label=label, color=style["color"])
    if len(values) <= 14:
        texts = [clean(value.text) if isinstance(value, Label) else as_text(value) for value in values]
        ax.set_xticks(places, texts, **_text("".join(texts)))


def _tables(ax: Axes, found: Sequence[bar_charts.Bars], words: Words) -> None:
    values = _along_the_axis(value for table in found for value in table.heights)
    colours = [AFTER] if len(found) == 1 else [BEFORE, AFTER, *FURTHER]
    labels = bar_charts.legend(found, words)
    rows: list[tuple[str, list[float], Style]] = [
        (label, [table.heights.get(value, 0.0) for value in values], {"color": colour})
        for label, table, colour in zip(labels, found, itertools.cycle(colours))
    ]
    start = len(ax.containers), len(ax.lines)
    _side_by_side(ax, values, rows)
    _finish(ax, bar_charts.axis_label(found, words), [*ax.containers[start[0] :], *ax.lines[start[1] :]], labels)
    subjects = list(dict.fromkeys(table.work.args[0] for table in found))
    _axis_label(
        ax.set_xlabel, subjects[0] if len(subjects) == 1 else None, ", ".join(map(bar_charts.wording, subjects))
    )


def _finish(ax: Axes, label: str, handles: Sequence[Artist], entries: Sequence[str]) -> None:
    """Label the vertical axis, and give a legend to more than one series."""
    ax.set_ylabel(label, **_text(label))
    if len(entries) > 1:
        font = {"family": _text("".join(entries))["fontfamily"]}
        is_above = len(entries) == 2 or bool(ax.containers)
        above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": min(len(entries), 3)} if is_above else {}
        for text in ax.legend(handles, entries, frameon=False, prop=font, **above).get_texts():
            text.set_parse_math(False)
    ax.spines[["top", "right"]].set_visible(False)


def _lines(ax: Axes, series: Sequence[Series], x: Expr, cumulative: bool) -> None:
    found = _available(series, lambda inference: density_curves.Curve(inference, x))
    low, high = found[-1][1].range
    widest = max(curve.range[1] - curve.range[0] for _, curve, _ in found)
    vague = widest > (2 if any(curve.is_heavy for _, curve, _ in found) else 6) * (high - low)
    room = (high - low) * (0.5 if vague else 6)  # a vague prior must not squeeze the posterior into a spike
    low, high = (
        max(min(curve.range[0] for _, curve, _ in found), low - room),
        min(max(curve.range[1] for _, curve, _ in found), high + room),
    )
    tops = []
    for label, curve, style in found:
        with curve.inference.working():
            xs, ys = (curve.cumulative if cumulative else curve.heights)(low, high)
        ax.plot(xs, ys, label=label, **style)
        peak = int(np.nanargmax(ys))  # a density that is infinite at an end must not set the scale
        tops.append(
            ys[peak]
            if 0 < peak < len(ys) - 1
            else min(ys[peak], 1.5 * np.nanmax(np.interp(np.linspace(low, high, 60)[1:-1], xs, ys)))
        )
    if not cumulative:
        _spikes(ax, [(curve.atoms, style["color"]) for _, curve, style in found], max(tops))
    margin = 0.03 * (high - low) * any(curve.atoms for _, curve, _ in found)
    ax.set_xlim(low - margin, high + margin)
    ax.set_ylim(0, 1.06 * max(tops))


def _spikes(ax: Axes, series: Sequence[tuple[Sequence[tuple[float, float]], object]], top: float) -> None:
    """An atom has no height on a density's scale, so it is an arrow with its probability written beside it."""
    heaviest = max((mass for atoms, _ in series for _, mass in atoms), default=1.0)
    for j, (atoms, colour) in enumerate(series):
        for at, mass in atoms:
            tip = (at, 0.9 * top * mass / heaviest)
            ax.annotate("", tip, (at, 0), arrowprops={"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0})
            ax.annotate(f"{mass:.2g}", tip, (4, 6 - 12 * j), textcoords="offset points", color=colour, fontsize="small")


def _joint(ax: Axes, inference: Inference, figure: Figure) -> None:
    x, y = figure.values
    counted = [density_curves.is_counted(inference, value) for value in figure.values]
    if all(counted):
        table = (
            masses(inference, [x, y], ["x", "y"]) if all(v.count for value in (x, y) for v in unknowns(value)) else None
        )
        if table is None:
            raise Refusal("a joint table needs finitely many values")
        across, up = (list(dict.fromkeys(key[j] for key in table)) for j in (0, 1))
        cells = [
            [density_curves.number(inference, table[a, b]) if (a, b) in table else 0.0 for a in across] for b in up
        ]
        ax.figure.colorbar(ax.imshow(cells, origin="lower", cmap="Blues", vmin=0, aspect="auto"), ax=ax)
        for set_ticks, values in ((ax.set_xticks, across), (ax.set_yticks, up)):
            step = 1 + len(values) // 14
            texts = [clean(v.text) if isinstance(v, Label) else as_text(v) for v in values[::step]]
            set_ticks(range(0, len(values), step), texts, **_text("".join(texts)))
    elif any(counted):
        raise Refusal("one of the two is discrete and the other continuous; plot each by itself")
    else:
        xs, ys, heights = density_curves.surface(inference, x, y)
        levels = [0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9, 1.0]
        ax.contourf(xs, ys, heights, levels, cmap="Blues")
        ax.contour(xs, ys, heights, levels[:-1], colors=AFTER, linewidths=0.5)
    _axis_label(ax.set_ylabel, y, figure.names[1])


def _curves(ax: Axes, inference: Inference, curve: Curve) -> None:
    grids = [sweeps.grid(axis, len(curve.axes)) for axis in curve.axes]
    found, places = sweeps.sweeps(inference, curve, grids), [[float(at) for at in grid] for grid in grids]
    texts = [clean(sweep.question.text) for sweep in found]
    if len(grids) == 2:
        if found[0].heights.shape[-1] > 1:
            raise InputError("contours are drawn of a single number")
        heights = found[0].heights[..., 0].T
        bar = ax.figure.colorbar(ax.contourf(*places, heights, 10, cmap="Blues"), ax=ax)
        bar.set_label(texts[0], **_text(texts[0]))
        ax.contour(*places, heights, 10, colors=AFTER, linewidths=0.5)
    else:
        is_points = curve.axes[0].is_whole or bool(curve.axes[0].values)
        style = {"marker": "o", "markersize": 3, "linestyle": "none"} if is_points else {}
        colours = itertools.cycle((AFTER, *FURTHER))
        lines = [ax.plot(places[0], sweep.heights, color=next(colours), **style)[0] for sweep in found]
        _finish(ax, texts[0] if len(texts) == 1 else "", lines, texts)
    for axis, own, set_scale, set_label in zip(
        curve.axes, (ax.xaxis, ax.yaxis), (ax.set_xscale, ax.set_yscale), (ax.set_xlabel, ax.set_ylabel), strict=False
    ):
        set_scale("log" if sweeps.is_logarithmic(axis) else "linear")
        if axis.is_whole and not sweeps.is_logarithmic(axis):
            own.set_major_locator(MaxNLocator(integer=True))
        _axis_label(set_label, Symbol(axis.name), axis.name)


def draw(inference: Inference, figure: Figure, lang: str = "en", ax: Axes | None = None) -> Axes:
    """Draw on an axis, or on pyplot's current one, and return it."""
    fits = 1 <= len(figure.values) <= 2 - (figure.cdf or figure.learning) and all(map(unknowns, figure.values))
    if not fits and not figure.tables and not figure.curve:
        raise InputError("plot takes one random value, or two for a joint plot")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    words = Words(lang if lang == "en" or _japanese_font() else "en")
    if figure.curve:
        _curves(ax, inference, figure.curve)
        return ax
    if figure.tables:
        _tables(ax, bar_charts.bars_of(inference, figure.tables), words)
        return ax
    x = figure.values[0]
    with deep(), inference.working():
        if len(figure.values) == 2:
            _joint(ax, inference, figure)
        else:
            counted = density_curves.is_counted(inference, x)
            (_bars if counted else _lines)(ax, _series(inference, figure, words), x, figure.cdf)
            label = words["axis_cdf" if figure.cdf else "axis_probability" if counted else "axis_density"]
            _finish(ax, label, *ax.get_legend_handles_labels())
    _axis_label(ax.set_xlabel, x, figure.names[0])
    return ax


def drawn(inference: Inference, figure: Figure, lang: str) -> Canvas:
    canvas = Canvas(figsize=(5.4, 3.6 if len(figure.values) == 2 else 2.9), layout="constrained")
    draw(inference, figure, lang, canvas.add_subplot())
    return canvas


def image(canvas: Canvas, kind: str) -> bytes:
    """The same figure gives the same bytes, so no date or random name goes in."""
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}[kind]
    with matplotlib.rc_context({"svg.hashsalt": "bayessym", "pdf.fonttype": 42}):
        canvas.savefig(buffer := io.BytesIO(), format=kind, dpi=130, metadata=undated)
    return buffer.getvalue()
