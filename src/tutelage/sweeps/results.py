"""The table of a sweep. Only variants whose every seed ran to its end are ranked.

Variants are ranked by the mean over seeds of the last evaluated return, with Student's 95%
interval. If any trial has a success rate, they are ranked by the mean of that instead, and returns
break ties. Of equal variants, the one with fewer steps wins. A variant with a stopped, failed or
unfinished seed has no rank and no interval, and is listed last with its latest measurements.
"""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from tutelage.core import fields
from tutelage.maths.statistics import mean_interval
from tutelage.sweeps.folder import LOSS, RETURN, SUCCESS, Outcome, SweepFolder
from tutelage.sweeps.plan import Trial

ORDER = ("finished", "unfinished", "stopped", "failed")

SHAPING_THE_LOSS = ("algo", "learner.objective", "policy", "data", "action_")
"""Under other values of these settings, a held-out loss may measure something else."""


def results(folder: SweepFolder) -> dict[str, Any]:
    plan, sign = folder.plan, -1 if folder.recorded.metric == RETURN else 1
    outcomes = {trial: folder.outcome(trial) for trial in plan.trials}
    by_success = folder.recorded.by_success and any(
        each.success is not None for each in outcomes.values()
    )
    rows = [_row(folder, variant, outcomes) for variant in plan.variants]
    if by_success:
        rates = {trial: _scored_by_success(outcome) for trial, outcome in outcomes.items()}
        rows = [_by_success(_row(folder, row["variant"], rates), row) for row in rows]

    def place(row: Mapping[str, Any]) -> tuple[float, ...]:
        """Of equals, such as those that reached one target, the quicker wins."""
        mean = math.inf if row["mean"] is None else sign * row["mean"]
        return ORDER.index(row["status"]), mean, -(row.get("return_mean") or 0), row["steps"] or 0

    rows.sort(key=place)
    for rank, row in enumerate(rows, 1):
        row["rank"] = rank if row["status"] == "finished" else None
    return {
        "metric": SUCCESS if by_success else folder.recorded.metric,
        "trials": dict(Counter(outcome.status for outcome in outcomes.values())),
        "ranking": rows,
        "notes": list(_notes(folder, rows)),
        "warnings": list(dict.fromkeys(w for each in outcomes.values() for w in each.warnings)),
    }


def metric_name(metric: str) -> str:
    return {SUCCESS: "success rate", RETURN: "return", LOSS: "held-out loss"}[metric]


def remark(row: Mapping[str, Any]) -> str:
    """Why a variant is not ranked."""
    statuses = Counter(trial["status"] for trial in row["trials"])
    if row["status"] in ("finished", "stopped"):
        return "stopped early" if row["status"] == "stopped" else ""
    seeds = f"{statuses[row['status']]} of {statuses.total()} seeds " * (statuses.total() > 1)
    return seeds + str(row["status"])


def failures(table: Mapping[str, Any]) -> list[str]:
    """Each message once, with the trials that ended in it."""
    runs: dict[str, list[str]] = {}
    for trial in (trial for row in table["ranking"] for trial in row["trials"]):
        if trial["status"] == "failed":
            runs.setdefault(trial["error"], []).append(trial["run"])
    return [
        f"{first}{f' and {len(more)} more' * bool(more)} failed: {error}"
        for error, (first, *more) in runs.items()
    ]


def _row(folder: SweepFolder, variant: int, outcomes: Mapping[Trial, Outcome]) -> dict[str, Any]:
    own = {trial: outcomes[trial] for trial in (Trial(variant, s) for s in folder.plan.seeds)}
    statuses = {outcome.status for outcome in own.values()}
    status = next(name for name in reversed(ORDER) if name in statuses or name == "finished")
    scored = [each for each in own.values() if each.status != "failed"]
    scores = [each.score for each in scored if each.score is not None]
    steps = [each.steps for each in scored if each.steps is not None]
    interval = mean_interval(np.array(scores)) if status == "finished" else None
    return {
        "rank": None,
        "variant": variant,
        "settings": fields.dump(folder.plan.variants[variant]),
        "status": status,
        "mean": statistics.fmean(scores) if scores else None,
        "interval": interval and list(interval),
        "steps": round(statistics.fmean(steps)) if steps else None,
        "trials": [
            {"run": folder.run_of(trial).name, "seed": trial.seed}
            | {key: getattr(outcome, key) for key in ("status", "score", "steps", "error")}
            for trial, outcome in own.items()
        ],
    }


def _scored_by_success(outcome: Outcome) -> Outcome:
    """A trial that saw no flag never succeeded, since others did see one."""
    return outcome if outcome.score is None else replace(outcome, score=outcome.success or 0.0)


def _by_success(row: dict[str, Any], by_return: Mapping[str, Any]) -> dict[str, Any]:
    """Means are rounded, so that equal counts of successes tie whatever seeds they came from."""
    mean = row["mean"] and round(row["mean"], 12)
    interval = row["interval"] and np.clip(row["interval"], 0, 1).tolist()
    return row | {"mean": mean, "interval": interval, "return_mean": by_return["mean"]}


def _notes(folder: SweepFolder, rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    ranked = [row for row in rows if row["rank"]]
    if any(not row["rank"] and row["mean"] is not None for row in rows):
        yield (
            "Only variants whose seeds all finished are ranked. The others show their last "
            "measurements, which may be from earlier in training."
        )
    if ranked and rows[1:] and len(folder.plan.seeds) == 1:
        yield "One seed gives no interval, so the order may be luck. Set sweep.seeds=3 or more."
    spans = [row["interval"] for row in ranked if row["interval"]]
    if close := sum(low <= spans[0][1] and spans[0][0] <= high for low, high in spans[1:]):
        yield f"The interval of the best overlaps {close} of the others, so its lead may be luck."
    shaping = [key for key in folder.plan.varied if key.startswith(SHAPING_THE_LOSS)]
    if folder.recorded.metric != RETURN and shaping:
        yield f"Held-out losses may not be comparable between values of {', '.join(shaping)}."
    if any(key.partition(".")[0] == "env" for key in folder.plan.varied):
        yield "The variants differ in their environment, so their returns may not be comparable."
