"""The page of a sweep: its ranking, what each setting did, and how the best learned.

A sweep's folder must be given alone. Its page has the ranking as a chart and as a table, the
learning curves of the best variants, the result against each setting that was varied, and the
messages of failed trials. Where trials have a success rate, the page shows that, and the table has
the return beside it.

The page is worked out from the trials' folders, so the sweep may still be running, or may have been
killed. No policy is rolled out, and no code is run. For clips and other metrics, name the trials'
runs, as in `tutelage report runs/rates/variant-3-* --out best.html`.
"""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from tutelage.config.text import leaves, shown
from tutelage.core.errors import InputError
from tutelage.core.words import counted
from tutelage.reporting import charts, learning, markup
from tutelage.reporting.charts import COLOURS, SOFT, Easel, Pen
from tutelage.reporting.log import HUGE
from tutelage.reporting.markup import Content, Html, number, percent, tag
from tutelage.reporting.masking import Mask, current, told_apart
from tutelage.reporting.runs import Group, Run
from tutelage.sweeps import results
from tutelage.sweeps.folder import LOSS, SUCCESS, SweepFolder
from tutelage.sweeps.plan import Plan, label

Row: TypeAlias = Mapping[str, Any]

MAX_BARS = 24
MAX_ROWS = 200
MAX_EFFECTS = 12
MAX_DOTS = 1000
MAX_LABELS = 8


def page(folder: SweepFolder) -> Html:
    places = folder.path.absolute(), folder.path.resolve(), Path(folder.recorded.working_folder)
    with Mask(folder.plan.written(), places).applied():
        return _page(folder)


def _page(folder: SweepFolder) -> Html:
    table, plan, easel = results.results(folder), folder.plan, Easel()
    names = {key: _names(plan, key) for key in plan.varied}
    for row in table["ranking"]:
        row["shown"] = {key: names[key][shown(value)] for key, value in row["settings"].items()}
    rows, metric = table["ranking"], table["metric"]
    name = results.metric_name(metric)
    scored = [row for row in rows if row["mean"] is not None]
    pens = {row["variant"]: Pen(colour) for row, colour in zip(scored, COLOURS, strict=False)}
    notes = list(table["notes"])
    if rows[MAX_ROWS:]:
        notes.append(f"The table has the first {MAX_ROWS} variants. All are in results.json.")
    better = "lower" if metric == LOSS else "higher"
    order = f"the final {name}" + ", and then by the return" * (metric == SUCCESS)
    size = f"{counted(len(rows), 'variant')} with {counted(len(plan.seeds), 'seed')} each"
    written = leaves(current().setting("", plan.written()))
    fixed = [(tag("code", key), tag("code", shown(value))) for key, value in written]
    return markup.page(
        current().anonymous(folder.path.absolute().name),
        f"A sweep of {size}, ranked by {order}; {better} is better",
        _tiles(table),
        markup.callout("warning", "Warnings", results.failures(table) + table["warnings"]),
        markup.callout("note", "Notes", notes),
        _charts(easel, folder, scored, pens, metric),
        markup.section("Ranking", None, _table(rows[:MAX_ROWS], pens, metric)),
        markup.section(
            "The effect of each setting",
            f"A dot is the mean final {name} of a variant. Hollow ones are not ranked.",
            markup.grid(
                _effect(easel, plan, scored, k, names[k], metric) for k in plan.varied[:MAX_EFFECTS]
            ),
        )
        if scored
        else None,
        markup.section(
            "Settings", None, tag("details", tag("summary", "All settings"), markup.pairs(fixed))
        ),
    )


def _names(plan: Plan, key: str) -> dict[str, str]:
    """What the page calls each value of a setting, in the order in which they were listed."""
    listed = plan.sweep.grid.get(key) or plan.sweep.random[key].get("choice")
    values = listed or [variant[key] for variant in plan.variants.values()]
    return told_apart({shown(value): shown(current().setting(key, value)) for value in values})


def _text_of(metric: str) -> Callable[[float], str]:
    return percent if metric == SUCCESS else number


def _tiles(table: Mapping[str, Any]) -> Html:
    name, text = results.metric_name(table["metric"]), _text_of(table["metric"])
    best, counts, tiles = table["ranking"][0], table["trials"], []
    if best["rank"]:
        tiles.append(markup.tile(f"Best {name}", text(best["mean"]), _interval(best, text)))
        tiles.append(markup.tile("Best variant", str(best["variant"]), label(best["shown"])))
    each = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    return tag("dl.tiles", tiles, markup.tile("Trials", f"{sum(counts.values()):,}", each))


def _interval(row: Row, text: Callable[[float], str]) -> str | None:
    ends = row["interval"]
    return f"95%: {markup.span(ends[0], ends[1], text)}" if ends else None


def _table(rows: Sequence[Row], pens: Mapping[int, Pen], metric: str) -> Html:
    """Success rates have the return beside them, which decides between equals."""
    text, figures = _text_of(metric), [results.metric_name(metric).capitalize()]
    figures += ["Return"] * (metric == SUCCESS)

    def cells(row: Row) -> list[Content]:
        title = f"Variant {row['variant']}"
        mean = "–" if row["mean"] is None else text(row["mean"])
        interval = _interval(row, text)
        returned = "–" if row.get("return_mean") is None else number(row["return_mean"])
        return [
            pens[row["variant"]].labelled(title) if row["variant"] in pens else title,
            str(row["rank"] or results.remark(row)),
            [mean, interval and tag("small", interval)],
            *[returned] * (metric == SUCCESS),
            "–" if row["steps"] is None else f"{row['steps']:,}",
            *(tag("code", value) for value in row["shown"].values()),
        ]

    heads = ["Variant", "Rank", *figures, "Steps", *rows[0]["settings"]]
    return markup.table(heads, map(cells, rows))


def _charts(
    easel: Easel, folder: SweepFolder, rows: Sequence[Row], pens: Mapping[int, Pen], metric: str
) -> Content:
    if not rows:
        return None
    name = results.metric_name(metric)
    title = f"Final {name}" + f" of the first {MAX_BARS}" * (len(rows) > MAX_BARS)
    draw = partial(_draw_ranking, rows=rows[:MAX_BARS], pens=pens, metric=metric)
    figures = [markup.figure(title, easel.large(draw, title))]
    groups = [_group(folder, row, place) for place, row in enumerate(rows[: len(pens)])]
    groups = [group for group in groups if group.runs]
    for axis in dict.fromkeys(group.axis for group in groups):
        title = f"{name.capitalize()} against {learning.AXIS_NAMES[axis]}"
        panel = learning.Panel(metric, axis)
        chart = easel.large(partial(learning.draw, groups=groups, panel=panel, levels={}), title)
        figures.append(markup.figure(title, chart))
    lead = (
        "Faint dots and lines are seeds. A bar or a band is the 95% interval of their mean, "
        "and may reach past the chart; the band of a lone run is over its episodes. "
        "Hollow dots are variants that are not ranked."
    )
    key = charts.legend([(pen, f"Variant {variant}") for variant, pen in pens.items()])
    return markup.section(name.capitalize(), lead, key, tag("div.grid.large", figures))


def _group(folder: SweepFolder, row: Row, place: int) -> Group:
    runs = []
    for trial in row["trials"]:
        if trial["score"] is not None and trial["status"] != "failed":
            with contextlib.suppress(InputError):  # Its folder may have been deleted to save room.
                runs.append(Run(folder.path / trial["run"], trial["run"]))
    return Group(f"Variant {row['variant']}", runs, place)


def _draw_ranking(axes: Axes, rows: Sequence[Row], pens: Mapping[int, Pen], metric: str) -> None:
    """Little room is made for the bars, which over few seeds would flatten the dots."""
    bars = []
    for x, row in enumerate(rows):
        colour = pens.get(row["variant"], Pen(SOFT)).colour
        sound = [t for t in row["trials"] if t["score"] is not None and t["status"] != "failed"]
        scores = _drawable([trial["score"] for trial in sound[:MAX_DOTS]])
        axes.plot(np.full(len(scores), x + 0.16), scores, "o", color=colour, alpha=0.4, ms=3.5)
        if row["interval"]:
            bars.append((x, _drawable(row["interval"]), colour))
        face = colour if row["rank"] else "white"
        axes.plot(x, _drawable(row["mean"]), "o", color=colour, markerfacecolor=face, ms=7)
    low, high = axes.get_ylim()
    for x, ends, colour in bars:
        axes.vlines(x, *ends, color=colour, alpha=0.35, linewidth=5)
    (least, most), room = axes.get_ylim(), 0.4 * (high - low)
    axes.set_ylim(max(least, low - room), min(most, high + room))
    if metric == SUCCESS:
        charts.whole_percent_range(axes)
    every = math.ceil(len(rows) / 12)
    axes.set_xticks(range(0, len(rows), every), [str(row["variant"]) for row in rows[::every]])
    axes.set_xlim(-0.6, len(rows) - 0.4)
    axes.set_xlabel("variant, in the order of the ranking")


def _effect(
    easel: Easel, plan: Plan, rows: Sequence[Row], key: str, called: Mapping[str, str], metric: str
) -> Html:
    """Numbers that were drawn lie on a scale. Listed values stand side by side, in their order."""
    sweep, rows = plan.sweep, rows[:MAX_DOTS]
    ((kind, given),) = sweep.random.get(key, {"choice": sweep.grid.get(key)}).items()
    names = [markup.printable(name) for name in called.values()]
    crowded = kind == "choice" and len(names) * max(map(len, names)) > 32
    values = [row["settings"][key] for row in rows]
    places = {name: place for place, name in enumerate(called)}
    x = np.array([places[shown(value)] for value in values] if kind == "choice" else values, float)
    y = _drawable([row["mean"] for row in rows])
    ranked = np.array([row["rank"] is not None for row in rows])

    def draw(axes: Axes) -> None:
        axes.plot(x[ranked], y[ranked], "o", color=COLOURS[0], alpha=0.7, ms=5)
        axes.plot(x[~ranked], y[~ranked], "o", color=SOFT, markerfacecolor="none", ms=5)
        if metric == SUCCESS:
            charts.whole_percent_range(axes)
        if kind == "choice":
            ticks = range(0, len(names), math.ceil(len(names) / MAX_LABELS))
            axes.set_xticks(ticks, [f"#{n + 1}" if crowded else names[n] for n in ticks])
            axes.set_xlim(-0.5, len(names) - 0.5)
        elif current().setting(key, given) != given:
            axes.set_xticks([])
        elif kind == "log_uniform":
            axes.set_xscale("log")
            ticks_at = np.geomspace(given[0], given[1], 3)
            axes.set_xticks(ticks_at, [f"{tick:.3g}" for tick in ticks_at])
            axes.xaxis.set_minor_locator(NullLocator())
            room = (given[1] / given[0]) ** 0.08
            axes.set_xlim(given[0] / room, given[1] * room)

    key_text = "; ".join(f"#{n}: {name}" for n, name in enumerate(names, 1)) if crowded else None
    return markup.figure(key, easel.small(draw, key), key_text)


def _drawable(values: Any) -> np.ndarray:
    return np.array(np.clip(np.nan_to_num(values), -HUGE, HUGE), float)
