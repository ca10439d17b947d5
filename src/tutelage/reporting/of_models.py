"""The page of a plant's model: what an engineer can check against what they know.

The folder of a plant's model must be given alone. Its page has each signal's response to a step of
an action, whose sign, dead time and gain you can check against what you know of the plant. It also
has the model's forecasts on stretches of the log that it was not fitted to.
"""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tutelage.plant import responses, summary
from tutelage.plant.model import PlantModel
from tutelage.reporting import charts, markup
from tutelage.reporting.charts import Easel, Pen
from tutelage.reporting.curves import Band, Curve
from tutelage.reporting.markup import Content, Html, number, span, tag
from tutelage.reporting.masking import Mask

LEVELS = {"middle": 0.5, "low": 0.05, "high": 0.95}
"""The quantiles of an action around which it is stepped."""

MAX_CHARTS = 24

MODEL, LOGGED, POINTS = Pen.numbered(0), Pen("#59626e"), 400


def page(title: str, model: PlantModel) -> Html:
    with (mask := Mask(title)).applied():
        found = summary.facts(model)
        return markup.page(
            mask.anonymous(title),
            "A model of a plant, fitted to its log",
            _tiles(found),
            markup.callout("warning", "Not to be relied on", summary.doubts(model)),
            sections(Easel(), model),
        )


def sections(easel: Easel, model: PlantModel) -> Content:
    found = summary.facts(model)
    return [
        markup.section(
            "Step responses",
            f"The response to a step of {responses.STEP:.0%} of an action's range, per unit of the "
            "action. The band spans all the models, and the valve is taken to be ideal. Check the "
            "sign, the dead time and the gain against what you know of the plant.",
            markup.grid(_step_responses(easel, model, found)),
            _effects(found),
        ),
        markup.section(
            "Predictions on held-out stretches",
            "A model that never saw these stretches is given their actions and exogenous signals, "
            "and runs freely. Its error includes the unmeasured disturbances, which the simulator "
            "replays from the log.",
            markup.grid(_forecasts(easel, model)),
        ),
        markup.section("The model", None, markup.pairs(_parts(found))),
    ]


def _tiles(found: dict[str, Any]) -> Html:
    period, known = found["period"], list(found["identified"].values())
    return tag(
        "dl.tiles",
        markup.tile("Steps", f"{found['steps']:,}", period and f"of {period:g} s"),
        markup.tile("Models", str(found["members"]), "half to train in, half to judge in"),
        markup.tile("Actions", str(len(known)), f"{sum(known)} with an effect that the log shows"),
        markup.tile("Affected signals", str(len(found["affected"]))),
    )


def _step_responses(easel: Easel, model: PlantModel, found: dict[str, Any]) -> Content:
    simulator, figures = model.simulator, list[Html]()
    names, curved = simulator.layout.names, found["families"] != ["linear"]
    levels = dict(list(LEVELS.items())[: 3 if curved else 1])

    def draw(axes: Axes, each: list[np.ndarray]) -> None:
        steps = np.arange(each[0].shape[1])
        for place, members in enumerate(each):
            charts.plot(
                axes, Curve(steps, members.mean(axis=0)), Pen.numbered(place), POINTS, marker=""
            )
        band = Band(steps, each[0].min(axis=0), each[0].max(axis=0))
        charts.shade(axes, [(band, MODEL)], POINTS, whole=True)
        axes.set_xlabel("steps after the rise")

    for action in np.flatnonzero(simulator.layout.known).tolist():
        steps = found["effects"][0]["after"] + 1
        curves = [responses.step_responses(simulator, action, steps, q) for q in levels.values()]
        values = np.quantile(simulator.rows.actions[:, action], list(levels.values()))
        pens = [(Pen.numbered(n), f"around {number(value, 3)}") for n, value in enumerate(values)]
        for place, signal in enumerate(found["affected"][: MAX_CHARTS - len(figures)]):
            title = f"{names.actions[action]} → {signal}"
            picture = easel.small(partial(draw, each=[c[..., place] for c in curves]), title)
            figures.append(markup.figure(title, [charts.legend(pens), picture]))
    return figures


def _effects(found: dict[str, Any]) -> Content:
    if not found["effects"]:
        return None
    heads = ["Effect", "Dead time", f"Gain after {found['effects'][0]['after']} steps", "Range"]
    rows = (
        [
            f"{each['action']} → {each['signal']}",
            f"{each['dead_time']} steps",
            number(each["gain"], 3),
            span(*each["gain_range"], partial(number, digits=3)),  # type: ignore[call-arg]
        ]
        for each in found["effects"]
    )
    return markup.table(heads, rows)


def _forecasts(easel: Easel, model: PlantModel) -> Content:
    (error, still, starts, predicted), layout = model.forecasts, model.simulator.layout
    ahead, figures = np.arange(len(error) + 1), []

    def draw(axes: Axes, ours: np.ndarray, other: np.ndarray) -> None:
        for values, pen in ((other, LOGGED), (ours, MODEL)):
            charts.plot(axes, Curve(ahead, values), pen, POINTS, marker="")
        axes.set_xlabel("steps ahead")

    def figure(title: str, remark: str, other: str, ours: np.ndarray, theirs: np.ndarray) -> Html:
        legend = charts.legend([(MODEL, "Model"), (LOGGED, other)])
        picture = easel.small(partial(draw, ours=ours, other=theirs), f"{title}, {remark}")
        return markup.figure(title, [legend, picture], remark)

    for place, signal in enumerate(layout.affected[: MAX_CHARTS // (1 + len(starts))]):
        name = layout.names.signals[signal]
        for start, forecast in zip(starts.tolist(), predicted[..., place], strict=True):
            real = model.simulator.rows.signals[start + ahead, signal]
            figures.append(
                figure(name, f"from row {start:,}", "Log", np.append(real[0], forecast), real)
            )
        errors = (np.append(0, each[:, place]) for each in (error, still))
        figures.append(figure(name, "root mean square error", "Expecting no change", *errors))
    return figures


def _parts(found: dict[str, Any]) -> list[tuple[str, str]]:
    sticking = [f"{name} by {number(band, 2)}" for name, band in found["stiction"].items() if band]
    speeds = found["speed_limits"].items()
    slow = [f"{name} by {number(speed, 2)} in a step" for name, speed in speeds if speed]
    parts = {
        "Affected": ", ".join(found["affected"]),
        "Exogenous": ", ".join(found["exogenous"]),
        "Setpoints": ", ".join(found["setpoints"]),
        "Kinds of model": "; ".join(summary.FAMILIES[name] for name in found["families"]),
        "Lags": f"{found['lags']} steps",
        "Stiction": ", ".join(sticking),
        "Slow valves": ", ".join(slow),
        "Reward" if found["reward_share"] is None else "Reward, as fitted": found["reward_formula"],
    }
    return [(name, text) for name, text in parts.items() if text]
