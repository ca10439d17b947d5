"""Each result in its two forms: for a program, and for a person."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import tutelage
from tutelage.core.terminal import one_line, one_message, quoted

if TYPE_CHECKING:
    from tutelage import Evaluation, Run


ESTIMATES = {
    "fqe": "Fitted Q evaluation (FQE)",
    "is": "Importance sampling (IS)",
    "wis": "Weighted (WIS)",
    "dr": "Doubly robust (DR)",
}

USE = "Use estimates to choose which policies to try first, never as proof that one is better."


class Answer(NamedTuple):
    values: Mapping[str, Any]
    text: str


def quickstart(result: Mapping[str, Any]) -> Answer:
    returns = {name.capitalize(): f"{value:8.1f}" for name, value in result["returns"].items()}
    lines = [
        "Mean return on the same new episodes (0 is perfect):",
        table(returns, indent="  "),
        "Try next:",
        f"  tutelage inspect {quoted(result['demos'])}",
        f"  tutelage evaluate {quoted(result['run'])} --episodes 100",
    ]
    return Answer(result, "\n".join(lines))


def run(result: "Run") -> Answer:
    values = {
        "run": str(result.path),
        "updates": result.updates,
        "env_steps": result.env_steps,
        "seconds": result.seconds,
        "stopped": result.stopped,
        "evaluation": result.evaluation and evaluation(result.evaluation).values,
        "demonstration_return": result.demonstration_return,
        "demonstration_best_reward": result.demonstration_best_reward,
        "incomparable": result.incomparable,
        "improvement": result.improvement and vars(result.improvement),
        **(result.judgement.as_values() if result.judgement else {}),
        **({"behavior": result.behavior} if result.behavior else {}),
        **({"model": str(result.model)} if result.model else {}),
        "metrics": result.metrics,
        "warnings": result.warnings,
    }
    return Answer(values, "")  # Training prints its own summary.


def trained(result: "Run | list[Run]") -> Answer:
    """A run, or one for each behaviour of a game."""
    if isinstance(result, list):
        return Answer({"runs": [run(each).values for each in result]}, "")
    return run(result)


def runs(results: Sequence["Run"]) -> Answer:
    values: dict[str, Any] = {"runs": [run(result).values for result in results]}
    values |= dict.fromkeys(("return_mean", "return_interval", "success_rate", "success_interval"))
    found, lines = [result.evaluation for result in results if result.evaluation], []
    if any(each.successes for each in found):
        # A seed without a flag never succeeded, in an environment that gives it only on success.
        rates = tutelage.Evaluation(tuple(each.success_rate or 0.0 for each in found), ())
        values["success_rate"] = rates.return_mean
        if interval := rates.return_interval:
            low, high = values["success_interval"] = max(0.0, interval[0]), min(1.0, interval[1])
            span = f"95% interval {low:.1%} to {high:.1%}, {len(found)} seeds"
            lines.append(f"Success over the seeds: {rates.return_mean:.1%} ({span})")
    if found:
        seeds = tutelage.Evaluation(tuple(each.return_mean for each in found), ())
        values |= {"return_mean": seeds.return_mean, "return_interval": seeds.return_interval}
        if found[1:]:
            lines.append(f"Return over the seeds: {str(seeds).replace('episodes', 'seeds')}")
    return Answer(values, "\n".join(lines))


def evaluation(result: "Evaluation") -> Answer:
    names = ("episodes", "return_mean", "return_interval", "returns", "lengths")
    success = ("success_rate", "success_interval", "successes", "best_reward_mean", "best_rewards")
    best = result.best_reward_mean
    rows = {"Success": result.success_text} if result.successes else {}
    rows |= {
        "Return": str(result),
        "Best reward": None if best is None else f"{best:.5g} (the mean of each episode's highest)",
        "Length": f"{sum(result.lengths) / result.episodes:.5g}",
    }
    return Answer({name: getattr(result, name) for name in (*names, *success)}, table(rows))


def recorded(result: "Evaluation", out: Path) -> Answer:
    steps = sum(result.lengths)
    text = f"Recorded {result.episodes:,} episodes, {steps:,} steps, in {one_line(str(out))}."
    text += f"\nSuccess: {result.success_text}" if result.successes else ""
    return Answer(
        {"out": str(out), "steps": steps, **evaluation(result).values}, f"{text}\nReturn: {result}"
    )


def exported(facts: Mapping[str, Any]) -> Answer:
    def ports(kind: str) -> str:
        rows = {
            name: f"{port['dtype']} ({', '.join(map(str, port['shape']))})"
            + (", optional" if name in facts["optional_inputs"] else "")
            for name, port in facts[kind].items()
        }
        return f"{kind.capitalize()}\n{table(rows, indent='  ')}"

    carrying = "The state is zeros at an episode's start, and then what the step before gave."
    drawing = "Feed standard normal noise at every step, as evaluations do. Without it, it is 0."
    lines = [
        one_line("Wrote {out} ({bytes:,} bytes, opset {opset}).".format(**facts)),
        ports("inputs"),
        ports("outputs"),
        *([carrying] if facts["state_size"] else []),
        *([drawing] if "noise" in facts["optional_inputs"] else []),
        "On {checked:,} observations, the largest difference from Python was "
        "{difference:.2g}.".format(**facts),
        *map(warning, facts["warnings"]),
    ]
    return Answer(facts, "\n".join(lines))


def comparison(measures: Mapping[str, Any]) -> Answer:
    rows = {"Steps": f"{measures['steps']:,}"}
    if held_out := measures["held_out"]:
        rows["Trained on"] = "This log, but for its held-out episodes"
        rows |= _agreement(held_out, ", held out") | _agreement(measures, ", all steps")
    else:
        if measures["trained_on"]:
            rows["Trained on"] = "This log, with nothing held out, so these figures flatter"
        rows |= _agreement(measures, "")
    if not measures["estimates"]:
        needs = "rewards, next observations, and a policy that acts on one observation at a time"
        return Answer(measures, f"{table(rows)}\nNo return was estimated: that needs {needs}.")
    rows["Actions that the log covers"] = f"{measures['coverage']:.0%}"
    values = {"The log's own": _estimate(measures["log_value"])}
    values |= {ESTIMATES[name]: _estimate(each) for name, each in measures["estimates"].items()}
    if (effective := measures["effective_sample_size"]) is None:
        note = "The log has no action probabilities, which importance sampling needs."
    else:
        note = f"Effective sample size: {effective:.1f} of {measures['episodes']:,} episodes."
    heading = f"Return from the start, discounted by {measures['discount']:g} (95% interval):"
    lines = [table(rows), heading, table(values, indent="  "), note, *_distrust(measures), USE]
    return Answer(measures, "\n".join(lines))


def _agreement(measures: Mapping[str, Any], where: str) -> dict[str, str]:
    rows = {}
    if "accuracy" in measures:
        rows["Same choice as the log"] = f"{measures['accuracy']:.1%}"
        rows["Guessing the commonest"] = f"{measures['commonest_accuracy']:.1%}"
    if "squared_error" in measures:
        rows["Squared error"] = f"{measures['squared_error']:.3g} (with bounds scaled to ±1)"
    return {name + where: text for name, text in rows.items()}


def ranking(results: Sequence[Mapping[str, Any]]) -> Answer:
    rows = {
        f"{place}. {each['run']}, step {each['checkpoint']:,}": _estimate(each["estimates"]["fqe"])
        + f"; {each['coverage']:.0%} covered"
        for place, each in enumerate(results, 1)
    }
    rows["The log's own"] = _estimate(results[0]["log_value"])
    heading = f"Fitted Q evaluation, discounted by {results[0]['discount']:g} (95% interval):"
    doubt = warning(f"No estimate can be trusted: {results[0]['estimates']['fqe']['doubts'][0]}.")
    note = [doubt, "Evaluate a policy alone to see any further doubts.", USE]
    return Answer({"ranking": results}, "\n".join([heading, table(rows, indent="  "), *note]))


def _estimate(estimate: Mapping[str, Any]) -> str:
    interval = estimate["interval"] and " ({:.4g} to {:.4g})".format(*estimate["interval"])
    doubt = "" if estimate.get("trusted", True) else ", NOT TRUSTED"
    return f"{estimate['value']:.4g}{interval or ''}{doubt}"


def _distrust(measures: Mapping[str, Any]) -> list[str]:
    """The other warnings were printed as they arose."""
    return [warning(text) for text in measures["warnings"] if "cannot be trusted" in text]


def warning(text: str) -> str:
    return f"Warning: {one_message(text)}"


def table(rows: Mapping[str, str | None], indent: str = "") -> str:
    width = max(len(one_line(name)) for name in rows) + 2
    cells = ((one_line(name), one_line(text)) for name, text in rows.items() if text)
    return "\n".join(f"{indent}{name:<{width}}{text}" for name, text in cells)
