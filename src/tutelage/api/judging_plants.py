"""The part of judging by a log that fits a model of its plant, and gives the verdict."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tutelage.config.combining import combine, read_config
from tutelage.config.settings import CONFIG, Settings
from tutelage.core.actions import ActionCodec
from tutelage.core.errors import InputError
from tutelage.core.words import mid_sentence
from tutelage.data.checks.fit import check_fit
from tutelage.data.checks.repair import in_env_units, piece
from tutelage.data.dataset import Dataset, facts, in_order
from tutelage.data.formats.detect import is_table
from tutelage.data.process.log import why_no_plant
from tutelage.data.process.stretch import is_process
from tutelage.data.sources import is_path
from tutelage.plant.model import PlantModel, is_model
from tutelage.system.display import Display

EPISODE = 400
"""The steps into which a process is cut, for the estimates that count episodes."""

OF_A_PLANT = {"reward_formula", "where", "missing", "period"}


def read_as_in(run: Path, data: Any, given: Mapping[str, Any], display: Display) -> dict[str, Any]:
    """Where no options are given, a table is read and judged as that of a run on a plant was."""
    stored = read_config(run / CONFIG) if (run / CONFIG).is_file() else {}
    first = next(iter(stored.get("data", {}).get("sources", [])), None)
    options = first.get("options") if isinstance(first, Mapping) else None
    if not (isinstance(options, Mapping) and OF_A_PLANT & options.keys()):
        return dict(given)
    sources = data if isinstance(data, list | tuple) else [data]
    if given.get("data", {}).get("options") or not all(is_path(s) and is_table(s) for s in sources):
        return dict(given)
    display.note(f"Reading the log with the options of {run}. Set data.options.* to use others.")
    kept = {"estimate.baseline_rows": stored.get("estimate", {}).get("baseline_rows")}
    return combine({"data.options": options, "model": stored.get("model")}, kept, given)


def why_no_model(
    dataset: Dataset, settings: Settings, runs: Sequence[Path], needed: bool
) -> str | None:
    """Why no model is fitted to the log, if none is. It is `needed` for a baseline, and for a
    policy that is a function."""
    how = settings.estimate
    needed |= bool(how.model or how.baseline_rows)
    reason = "it has no rewards" if dataset.returns is None else why_no_plant(dataset)
    if how.model is False or (how.updates == 0 and not needed):
        reason = "estimate.model is false or estimate.updates is 0"
    if needed and reason:
        raise InputError(
            f"This needs a model of the plant, and none is fitted to {mid_sentence(dataset.name)}, "
            f"since {reason}. Roll the policy out with --env instead, or leave out --baseline and "
            "estimate.*."
        )
    if reason or needed or is_process(dataset) or any(map(is_model, runs)):
        return reason
    if dataset.format == "table":
        return None
    return "it is not a plant's table (set estimate.model=true to fit a model anyway)"


class Candidate(NamedTuple):
    policy: Any
    """A Trained or a function."""
    run: Path | None = None


class Verdicts:
    """It fits one model for all the policies that take the log's columns in the same order."""

    def __init__(
        self, settings: Settings, as_read: Dataset, baseline: Candidate | None, display: Display
    ) -> None:
        self._as_read = as_read
        self._settings, self._baseline, self._display = settings, baseline, display
        self._models: dict[object, PlantModel] = {}

    def __call__(
        self,
        candidate: Candidate,
        dataset: Dataset,
        normalized: ActionCodec | None,
        discount: float | None,
    ) -> dict[str, Any]:
        """`normalized` has the bounds of the log's actions, if those are normalised."""
        from tutelage.judge.plant.verdict import Contender, judge
        from tutelage.judge.seen import has_seen_judging_rows
        from tutelage.plant import fitting, summary

        settings, how = self._settings, self._settings.estimate
        policy, rival = candidate.policy, self._baseline and self._baseline.policy
        for each, owner in ((policy, "the policy"), (rival, "the baseline")):
            if (blueprint := getattr(each, "blueprint", None)) is not None:
                check_fit(dataset, blueprint.observations, blueprint.actions, owner)
                ordered = in_order(dataset, dict(blueprint.columns), owner)
                if each is not policy and hasattr(policy, "blueprint") and ordered is not dataset:
                    raise InputError(
                        "The baseline takes the log's columns in another order than the policy. "
                        "Judge each against the log, or train both with the same options."
                    )
                dataset = ordered
        if normalized is not None:
            dataset = Dataset(in_env_units(dataset, normalized, []), **facts(dataset))
        key = repr(dataset.columns), normalized and repr(normalized.space)
        if key not in self._models:
            self._models[key] = fitting.fit(dataset, settings.model, how.rows, settings.seed)
            self._display.note("\n  ".join(summary.lines(summary.facts(self._models[key]))))

        def contender(each: Candidate) -> Contender:
            seen = each.run and has_seen_judging_rows(each.run, self._as_read, settings.data)
            return Contender(each.policy, bool(seen))

        sides = contender(candidate), self._baseline and contender(self._baseline)
        found = judge(self._models[key], *sides, settings.seed, discount or how.discount)
        return found.as_values()


def no_verdict(reason: str) -> dict[str, Any]:
    return {
        "verdict": "unknown",
        "basis": [f"A verdict needs a model of a plant. None was fitted to this log: {reason}."],
    }


def in_episodes(dataset: Dataset) -> Dataset:
    """A process has few starts of its own, and any moment is as good as those."""
    if not is_process(dataset):
        return dataset
    pieces = [
        dataclasses.replace(piece(each, start, min(start + EPISODE, len(each))), truncated=True)
        for each in dataset
        for start in range(0, len(each), EPISODE)
    ]
    return Dataset(pieces, **facts(dataset))
