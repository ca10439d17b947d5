"""What runs came to, and how they were set up, in numbers and words.

Where the log has a success rate, the page leads with it, and ranks several runs by the final
success rate and then by the final return. Its interval is cut off at 0 and 100%.

In such a task, a return depends on how long an episode lasts, so a policy that fails slowly can
outscore a person who finishes quickly. The demonstrations' return is therefore shown only if their
episodes end as the environment's do, by termination or at its time limit. Otherwise the page says
why it is left out.

To learn that limit, `report` makes the environment once, even with `--no-clip`. Where it may not or
cannot, it goes by `env.kwargs.max_episode_steps`. Without that either, it leaves out the return of
demonstrations that were truncated. In a task without a success flag, no environment is made for
this, and the return is left out only if the demonstrations were truncated at many lengths.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from tutelage.core.words import counted
from tutelage.maths.statistics import mean_interval
from tutelage.reporting import markup
from tutelage.reporting.charts import MAX_PENS, Pen
from tutelage.reporting.curves import curve_of, thin
from tutelage.reporting.learning import (
    EVALUATED,
    INTERVALS,
    SUCCEEDED,
    SUCCEEDED_IN_TRAINING,
    SUCCESS_RATES,
    TRAINED,
)
from tutelage.reporting.markup import Content, number, percent, span, tag
from tutelage.reporting.masking import current, told_apart
from tutelage.reporting.runs import Group, Run
from tutelage.training.health import LastingWin

HEADLINES = (
    {SUCCEEDED: "success rate", SUCCEEDED_IN_TRAINING: "success rate in training"},
    {EVALUATED: "return", TRAINED: "return in training"},
)
"""Of each set, the first that a run has logged stands for its result."""


class Fact(NamedTuple):
    value: str
    remark: str | None = None


def overview(groups: Sequence[Group], levels: Mapping[str, float]) -> Content:
    demonstrated = {name: Fact(number(level), "mean return") for name, level in levels.items()}
    if ranked := any(_finals(group, metric).size for group in groups for metric in SUCCESS_RATES):
        groups = sorted(groups, key=_standing, reverse=True)
    found = list(map(_facts, groups))
    if len(groups) == 1:
        *results, steps, time = found[0].items()
        facts = [*results, *demonstrated.items(), steps, time]
        return tag("dl.tiles", (markup.tile(name, *fact) for name, fact in facts))
    heads = [*dict.fromkeys(name for facts in found for name in list(facts)[:-2]), "Steps", "Time"]

    def cell(fact: Fact | None) -> Content:
        return "–" if fact is None else [fact.value, fact.remark and tag("small", fact.remark)]

    rows = [
        [[title_of(group), tag("small", describe(group))], *(cell(facts.get(h)) for h in heads)]
        for group, facts in zip(groups, found, strict=True)
    ]
    order = tag("small", "Ranked by the final success rate, and then by the final return.")
    return tag("div.results", markup.table(["Run", *heads], rows), order if ranked else None)


def title_of(group: Group) -> Content:
    drawn = group.number < MAX_PENS
    return Pen.numbered(group.number).labelled(group.name) if drawn else group.name


def describe(group: Group) -> str:
    run = group.runs[0]
    env = current().setting("env.id", run.section("env").get("id"))
    seeds = f"{len(group.runs)} seeds" if group.runs[1:] else f"seed {run.settings.get('seed')}"
    return f"{run.method}{f' on {env}' if env else ''}, {seeds}"


def warnings(run: Run) -> Iterator[str]:
    if run.improvement and run.improvement.verdict != "better":
        yield str(run.improvement)
    for name, count in run.log.not_finite.items():
        yield f"{name} was not finite on {counted(count, 'line')} of the log."
    for name in run.section("rewards"):
        if accuracy := curve_of(run.log, f"{name}/accuracy", run.axis):
            watch, key = LastingWin(name, int(accuracy.x[-1])), f"{name}/accuracy"
            said = (watch(int(x), {key: y}) for x, y in zip(*thin(accuracy, 500), strict=True))
            if warning := next(filter(None, said), None):
                yield warning


def settings(groups: Sequence[Group]) -> Content:
    """They are compared as they are, and shown masked."""
    keys = dict.fromkeys(key for group in groups for key in group.settings)
    values: dict[str, list[str | None]] = {"method": [group.runs[0].method for group in groups]}
    values |= {key: [group.settings.get(key) for group in groups] for key in keys}
    masked = [{"method": g.runs[0].method} | g.joined(lambda r: r.shown(current())) for g in groups]

    def cells(key: str) -> list[Content]:
        both = zip(values[key], masked, strict=True)
        texts = told_apart({real: each[key] for real, each in both if real is not None})
        return [tag("code", "–" if real is None else texts[real] or "–") for real in values[key]]

    differing = {k: each for k, each in values.items() if len(set(each)) > 1}
    shared = [(tag("code", k), tag("code", masked[0][k])) for k in values if k not in differing]
    # A setting that only one method has says nothing about how it differs from the others.
    own = {k: each for k, each in differing.items() if len(set(each) - {None}) == 1}
    first = {k: v for k, v in differing.items() if k not in own and k != "seed"}

    def compared(rows: Mapping[str, Sequence[str | None]]) -> Content:
        lines = [[tag("code", key), *cells(key)] for key in rows]
        return markup.table(["Setting", *map(title_of, groups)], lines)

    def folded(title: str, content: Content) -> Content:
        return tag("details", tag("summary", title), content)

    rest = {k: v for k, v in differing.items() if k not in first}
    folders = [(group.name, ", ".join(run.name for run in group.runs)) for group in groups]
    return markup.section(
        "Settings that differ" if first else "Settings",
        None,
        compared(first) if first else None,
        folded("Seeds, and settings that only some have", compared(rest)) if rest else None,
        folded("Settings that all share" if groups[1:] else "All settings", markup.pairs(shared)),
        folded("Folders", markup.pairs(folders)) if any(g.runs[1:] for g in groups) else None,
    )


def _finals(group: Group, metric: str) -> Float[np.ndarray, " seeds"]:
    curves = (curve_of(run.log, metric, run.axis) for run in group.runs)
    return np.array([curve.y[-1] for curve in curves if curve])


def _standing(group: Group) -> list[float]:
    """Higher is better. Means are rounded, so that equal counts of successes tie."""
    each = (_finals(group, metric) for names in HEADLINES for metric in names)
    evaluated, trained, *returns = (round(f.mean(), 12) if f.size else -np.inf for f in each)
    return [evaluated, trained if evaluated < 0 else 0, *returns]


def _results(group: Group, metric: str, name: str) -> dict[str, Fact]:
    """The final value with its interval and, of an evaluation, the best."""
    runs, text = group.runs, percent if metric in SUCCESS_RATES else number
    if not (curves := [c for run in runs if (c := curve_of(run.log, metric, run.axis))]):
        return {}
    finals = np.array([curve.y[-1] for curve in curves])
    interval = mean_interval(finals)
    if metric in INTERVALS and not runs[1:]:
        ends = [curve_of(runs[0].log, end, runs[0].axis) for end in INTERVALS[metric]]
        last = [end.y[-1] for end in ends if end and end.x[-1] == curves[0].x[-1]]
        interval = (last[0], last[1]) if last[1:] else None
    if interval and metric in SUCCESS_RATES:
        interval = max(interval[0], 0), min(interval[1], 1)
    remark = interval and f"95%: {span(*interval, text)}"
    facts = {f"Final {name}": Fact(text(finals.mean()), remark)}
    if metric in INTERVALS and len(curves[0].x) > 1:
        place = f"at step {curves[0].x[curves[0].y.argmax()]:,.0f}"
        best = text(np.mean([curve.y.max() for curve in curves]).item())
        facts[f"Best {name}"] = Fact(best, "mean of the seeds" if runs[1:] else place)
    return facts


def _facts(group: Group) -> dict[str, Fact]:
    """The results, then the steps and the time. Over seeds, each is a mean."""
    runs = group.runs
    facts: dict[str, Fact] = {}
    for names in HEADLINES:
        facts |= next(filter(None, (_results(group, *each) for each in names.items())), {})
    facts |= _improvement(group) | _agreement(group, alone=not facts)
    steps, updates, seconds = (
        float(np.mean([run.log.end(axis) for run in runs]))
        for axis in (group.axis, "updates", "seconds")
    )
    online = group.axis == "env_steps"
    remark = f"online, with {updates:,.0f} updates" if online else "updates"
    time = Fact(_duration(seconds), "for each seed" if runs[1:] else None)
    return facts | {"Steps": Fact(f"{steps:,.0f}", remark), "Time": time}


def _improvement(group: Group) -> dict[str, Fact]:
    found = [run.improvement for run in group.runs if run.improvement]
    if not found:
        return {}
    if group.runs[1:]:
        counts = Counter(each.verdict for each in found).most_common()
        return {"Against its start": Fact(", ".join(f"{n} {word}" for word, n in counts), "seeds")}
    (one,) = found
    text = percent if one.measure == "success_rate" else number
    remark = f"{text(one.start)} to {text(one.end)}; change, 95%: {span(*one.interval, text)}"
    return {"Against its start": Fact(one.verdict, remark)}


def _agreement(group: Group, alone: bool) -> dict[str, Fact]:
    """On held-out episodes. The training loss is shown only if nothing else would be."""
    finals, facts = partial(_finals, group), {}
    if (accuracy := finals("held_out/accuracy")).size:
        guess = finals("held_out/commonest_accuracy")
        remark = f"the commonest action: {guess.mean():.0%}" if guess.size else None
        facts["Held-out accuracy"] = Fact(f"{accuracy.mean():.0%}", remark)
    if (loss := finals("held_out/loss")).size:
        interval = mean_interval(loss)
        remark = interval and f"95%: {span(*interval)}"
        facts["Final held-out loss"] = Fact(number(loss.mean()), remark)
    elif (error := finals("held_out/flow_error")).size:
        facts["Held-out flow error"] = Fact(number(error.mean()), "no guide to success")
    elif (reward := finals("model/reward_mean")).size:
        facts["Reward per step"] = Fact(number(reward.mean()), "in the training models")
    elif alone and (loss := finals("policy/loss")).size:
        facts["Final training loss"] = Fact(number(loss.mean()), "nothing was held out")
    if (kept := finals("policy/updates")).size and kept.max() < group.runs[0].log.end("updates"):
        remark = "on average; " * (kept.size > 1) + "later ones overfit"
        facts["Update kept"] = Fact(f"{kept.mean():,.0f}", remark)
    return facts


def _duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds >= 7200 else (60, "min") if seconds >= 120 else (1, "s")
    return f"{number(seconds / size, 2)} {unit}"
