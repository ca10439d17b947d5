"""Each result in its two forms: for a program, and for a person."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import tutelage
from tutelage.core.terminal import one_line, one_message, quoted

if TYPE_CHECKING:
    from tutelage import Evaluation, Run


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

    carrying = "Feed zeros as the state at an episode's start, and then the previous step's output."
    drawing = "Feed standard normal noise at every step, as evaluations do. The default is 0."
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


def warning(text: str) -> str:
    return f"Warning: {one_message(text)}"


def table(rows: Mapping[str, str | None], indent: str = "") -> str:
    width = max(len(one_line(name)) for name in rows) + 2
    cells = ((one_line(name), one_line(text)) for name, text in rows.items() if text)
    return "\n".join(f"{indent}{name:<{width}}{text}" for name, text in cells)
