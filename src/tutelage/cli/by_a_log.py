"""What `evaluate --data` prints."""

from collections.abc import Mapping, Sequence
from typing import Any

from tutelage.cli.text import Answer, table, warning
from tutelage.core.terminal import one_message
from tutelage.core.words import error_beside_baselines

ESTIMATES = {
    "model": "In models of the plant",
    "fqe": "Fitted Q evaluation (FQE)",
    "is": "Importance sampling (IS)",
    "wis": "Weighted IS (WIS)",
    "dr": "Doubly robust (DR)",
}

COVERAGE = "It acts like the log in {:.0%} of the states, which says nothing of whether it is safe"

USE = "Use estimates to choose which policies to try first, never as proof that one is better."


def comparison(measures: Mapping[str, Any]) -> Answer:
    rows, estimates = {"Steps": f"{measures['steps']:,}"}, measures["estimates"]
    if held_out := measures.get("held_out"):
        rows["Trained on"] = "This log, except for its held-out episodes"
        rows |= _agreement(held_out, ", held out") | _agreement(measures, ", all steps")
    else:
        if measures.get("trained_on") and "model" not in estimates:
            rows["Trained on"] = "This log, with nothing held out, so these figures are optimistic"
        rows |= _agreement(measures, "")
    if not estimates:
        needs = "rewards, next observations, and a policy that acts on one observation at a time"
        return Answer(measures, f"{table(rows)}\nNo return was estimated: that needs {needs}.")
    values, notes = {}, []
    if "fqe" in estimates:
        rows["Coverage"] = COVERAGE.format(measures["coverage"])
        values["The logged behaviour"] = _estimate(measures["log_value"])
        note = "The log has no action probabilities, which importance sampling needs."
        if (effective := measures["effective_sample_size"]) is not None:
            note = f"Effective sample size: {effective:.1f} of {measures['episodes']:,} episodes."
        notes = [note, *_distrust(measures), *[USE] * ("model" not in estimates)]
    if "baseline" in measures:
        values["The baseline"] = _estimate(measures["baseline"])
    values |= {ESTIMATES[name]: _estimate(each) for name, each in estimates.items()}
    heading = f"Return, discounted by {measures['discount']:g} (95% interval):"
    lines = [table(rows), heading, table(values, indent="  "), *notes, _verdict(measures)]
    return Answer(measures, "\n".join(lines))


def _verdict(measures: Mapping[str, Any]) -> str:
    return "\n  ".join([f"Verdict: {measures['verdict']}", *map(one_message, measures["basis"])])


def _agreement(measures: Mapping[str, Any], where: str) -> dict[str, str]:
    rows = {}
    if "accuracy" in measures:
        rows["Same choice as the log"] = f"{measures['accuracy']:.1%}"
        rows["Guessing the commonest"] = f"{measures['commonest_accuracy']:.1%}"
    if "squared_error" in measures:
        rows["Squared error"] = error_beside_baselines(measures)
    return {name + where: text for name, text in rows.items()}


def ranking(results: Sequence[Mapping[str, Any]]) -> Answer:
    if "model" in results[0]["estimates"]:
        return _ranking_in_models(results)
    rows = _ranked(results, "fqe", "acts like the log in {coverage:.0%} of the states")
    rows["The logged behaviour"] = _estimate(results[0]["log_value"])
    heading = f"Fitted Q evaluation, discounted by {results[0]['discount']:g} (95% interval):"
    doubt = warning(f"No estimate can be trusted: {results[0]['estimates']['fqe']['doubts'][0]}.")
    note = [doubt, "Evaluate a policy alone to see any further doubts.", USE]
    return Answer({"ranking": results}, "\n".join([heading, table(rows, indent="  "), *note]))


def _ranking_in_models(results: Sequence[Mapping[str, Any]]) -> Answer:
    rows = _ranked(results, "model", "verdict: {verdict}")
    rows["The baseline"] = _estimate(results[0]["baseline"])
    heading = f"In models of the plant, discounted by {results[0]['discount']:g} (95% interval):"
    note = "Evaluate a policy alone to see what its verdict rests on."
    return Answer({"ranking": results}, "\n".join([heading, table(rows, indent="  "), note]))


def _ranked(results: Sequence[Mapping[str, Any]], by: str, remark: str) -> dict[str, str]:
    return {
        f"{place}. {each['run']}, step {each['checkpoint']:,}": (
            f"{_estimate(each['estimates'][by])}; {remark.format_map(each)}"
        )
        for place, each in enumerate(results, 1)
    }


def _estimate(estimate: Mapping[str, Any]) -> str:
    interval = estimate["interval"] and " ({:.4g} to {:.4g})".format(*estimate["interval"])
    doubt = "" if estimate.get("trusted", True) else ", NOT TRUSTED"
    return f"{estimate['value']:.4g}{interval or ''}{doubt}"


def _distrust(measures: Mapping[str, Any]) -> list[str]:
    """The other warnings were printed as they arose."""
    return [warning(text) for text in measures["warnings"] if "cannot be trusted" in text]
