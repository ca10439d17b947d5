"""Judging policies by a log, with no environment."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tutelage.api import judging_plants as plants
from tutelage.api.evaluating import is_run
from tutelage.api.keywords import PathLike, partial_settings
from tutelage.api.reading import MAX_STEPS, read_all
from tutelage.config.combining import combine, read_config
from tutelage.config.settings import CONFIG, Settings
from tutelage.core.errors import InputError
from tutelage.core.masks import ObservedMask, with_observed_masks
from tutelage.core.words import mid_sentence
from tutelage.data.checks.fit import check_fit
from tutelage.data.checks.repair import mend_ends
from tutelage.data.checks.survey import Survey
from tutelage.data.dataset import Dataset, facts, in_order
from tutelage.data.process import advice
from tutelage.data.table import Selection, has_masks
from tutelage.data.unflatten import unflattened
from tutelage.store.trust import policy_of
from tutelage.system import files, shortages
from tutelage.system.display import Display

if TYPE_CHECKING:
    from tutelage.nets.trained import Trained


@shortages.explained()
def compare(
    run: Any,
    data: Any,
    *,
    baseline: Any = None,
    action_units: str | None = None,
    checkpoint: str | int = "last",
    seed: int = 1000,
    trunk: Any = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """Measure how closely a run's policy follows a log and, if that has rewards, estimate its
    return. This is `tutelage evaluate RUN --data LOG`.

    Where neither `action_units` nor the log states its units, they are those of the run's data.

    A plant's log also gives a `verdict` against the log's own controller, or against a `baseline`.
    There, either policy may be a function of the observation instead of a run.
    """
    if checkpoint == "all":
        raise InputError("compare takes one checkpoint. Use rank for all of them.")
    rival = None if baseline is None else _candidate(baseline, trust)
    if not is_run(run):
        return _judge_function(_candidate(run, trust), data, action_units, seed, settings, rival)
    policies = _policies([run], checkpoint, trunk, trust)
    (found,) = _judge(policies, data, action_units, seed, settings, rival, ranking=False)
    return found


@shortages.explained()
def rank(
    runs: PathLike | Sequence[PathLike],
    data: Any,
    *,
    baseline: Any = None,
    action_units: str | None = None,
    checkpoint: str | int = "last",
    seed: int = 1000,
    trunk: Any = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
) -> list[dict[str, Any]]:
    """Return what `compare` does for each run, with the highest estimate first.

    That estimate is the model's for a plant's log, and otherwise fitted Q evaluation's. With
    `checkpoint="all"`, every checkpoint that the runs have kept is ranked.
    """
    listed = [runs] if isinstance(runs, str | os.PathLike) else list(runs)
    if not listed:
        raise InputError("There is nothing to rank. Give one run or several.")
    policies = _policies(listed, checkpoint, trunk, trust)
    rival = None if baseline is None else _candidate(baseline, trust)
    found = _judge(policies, data, action_units, seed, settings, rival, ranking=True)
    by = "model" if "model" in found[0]["estimates"] else "fqe"
    return sorted(found, key=lambda each: -each["estimates"][by]["value"])


def _candidate(policy: Any, trust: bool) -> plants.Candidate:
    from tutelage.nets.policy import Policy

    if isinstance(policy, Policy):
        return plants.Candidate(policy._trained, policy._run)
    if not is_run(policy):
        return plants.Candidate(policy)
    ((path, _, trained),) = _policies([policy], "last", None, trust)
    return plants.Candidate(trained, path)


def _policies(
    runs: Sequence[PathLike], which: str | int, trunk: Any, trust: bool
) -> list[tuple[Path, int, "Trained"]]:
    """Each with its run and its steps."""
    from tutelage.store.checkpoints import Checkpoint

    return [
        (path, each.steps, policy_of(each, trunk, trust))
        for path in map(files.as_path, runs)
        for each in Checkpoint.select(path, which)
    ]


def _judge(
    policies: Sequence[tuple[Path, int, "Trained"]],
    data: Any,
    action_units: str | None,
    seed: int,
    settings: Mapping[str, Any] | None,
    baseline: plants.Candidate | None,
    ranking: bool,
) -> list[dict[str, Any]]:
    from tutelage.api.judging_cameras import LargeLog
    from tutelage.buffers.demonstrations import tabulate
    from tutelage.judge.agreement import Agreement
    from tutelage.judge.estimating import Estimator
    from tutelage.judge.seen import held_out_of, steps_of
    from tutelage.parts.table import Table
    from tutelage.run import task
    from tutelage.store.device import use_compile_cache

    display = Display()
    given = plants.read_as_in(policies[0][0], data, combine(settings or {}), display)
    checked = _settings(given, data, action_units, seed)
    alike = {trained.blueprint.resizing for _, _, trained in policies}
    how, resizing = checked.estimate, alike.pop() if len(alike) == 1 else None
    large = LargeLog.of(checked.data, checked.seed, resizing)
    as_read = large.sample() if large else read_all(checked.data, MAX_STEPS, checked.seed, resizing)
    dataset = _as_in_training(as_read, policies[0][2], checked.data.mend_ends, display)
    runs = [path for path, _, _ in policies]
    no_model = plants.why_no_model(dataset, checked, runs, needed=baseline is not None)
    linked = Selection(frozenset(["next_obs"])).kept(dataset).any()
    estimating = dataset.returns is not None and linked and how.updates != 0
    if not all(trained.blueprint.form.is_plain for _, _, trained in policies):
        limit = (
            "Only a model of a plant can estimate the return of a policy with a history, chunks or "
            f"a flow head, and none is fitted to this log: {no_model}. Roll it out with --env."
        )
        if no_model and ranking:
            raise InputError(limit)
        estimating = False
        if no_model:
            display.warn(limit)
    if ranking and no_model and not estimating:
        raise InputError(
            f"Ranking needs rewards and next observations in {mid_sentence(dataset.name)}, and "
            "estimate.updates above 0. Without them, evaluate one run at a time."
        )
    if large and estimating:
        display.warn(
            f"The log is too large to hold, so returns are estimated from {len(dataset):,} of its "
            "episodes. To use all, set data.stream=false."
        )
    fitted = {}
    for path, _, trained in policies:
        owner = f"the policy of {path}" if ranking else "the policy"
        fitted[path] = in_order(dataset, dict(trained.blueprint.columns), owner)
        check_fit(fitted[path], trained.blueprint.observations, trained.blueprint.actions, owner)
        task.check_labels(dataset, trained.blueprint)

    use_compile_cache()
    for warning in dataset.warnings:
        display.warn(warning)
    # Runs of one task may differ in their bounds and units, and the log is read in each one's.
    measured: dict[object, tuple[Table, Estimator | None, bool]] = {}
    verdicts = plants.Verdicts(checked, as_read, baseline, display)
    results, masked = [], has_masks(dataset)
    for path, steps, trained in policies:
        dataset = fitted[path]
        blueprint, stated = trained.blueprint, checked.action_units or dataset.action_units
        codec = blueprint.actions
        units = stated or read_config(path / CONFIG).get("action_units")
        bounds = codec.low.tobytes(), codec.high.tobytes()
        shapes = tuple(leaf.shape for leaf in blueprint.observations.leaves)
        key = bounds, codec.branches, units, repr(dataset.columns), shapes
        if key not in measured:
            normalized = task.check_units(units, dataset, codec, display)
            if estimating:
                made = Estimator(plants.in_episodes(dataset), blueprint, normalized, how, seed)
                measured[key] = Table(made.rows), made, normalized
            else:
                measured[key] = tabulate(dataset, blueprint, normalized, masked), None, normalized
        table, estimator, normalized = measured[key]
        result: dict[str, Any] = {"run": str(path), "checkpoint": steps}
        if large:
            result |= large.agreement(path, trained, normalized)
        else:
            result |= {"episodes": len(dataset), "steps": dataset.steps}
            held = held_out_of(path, as_read)
            policy = trained.statistics.normalizer(), trained.networks.actor
            result |= Agreement(table)(*policy)
            result |= {"trained_on": None if held is None else True, "held_out": None}
            if held:
                result["held_out"] = Agreement(table, rows=steps_of(held, dataset))(*policy)
        result |= {"estimates": {}} if estimator is None else estimator(trained, display)
        if no_model:
            result |= plants.no_verdict(no_model)
        else:
            normalized_by = codec if units == "normalized" else None
            judged = verdicts(
                plants.Candidate(trained, path), dataset, normalized_by, result.get("discount")
            )
            result |= judged | {"estimates": result["estimates"] | judged["estimates"]}
        results.append(result | {"warnings": [*display.warnings, *_distrust(result["estimates"])]})
    return results


def _judge_function(
    policy: plants.Candidate,
    data: Any,
    action_units: str | None,
    seed: int,
    settings: Mapping[str, Any] | None,
    baseline: plants.Candidate | None,
) -> dict[str, Any]:
    checked, display = _settings(settings, data, action_units, seed), Display()
    dataset = read_all(checked.data, MAX_STEPS, checked.seed)
    plants.why_no_model(dataset, checked, [], needed=True)
    for warning in (*dataset.warnings, *advice.faults(dataset)):
        display.warn(warning)
    judged = plants.Verdicts(checked, dataset, baseline, display)(policy, dataset, None, None)
    return {
        "episodes": len(dataset),
        "steps": dataset.steps,
        **judged,
        "warnings": display.warnings,
    }


def _settings(
    given: Mapping[str, Any] | None, data: Any, action_units: str | None, seed: int
) -> Settings:
    return partial_settings(
        given, data=data, action_units=action_units, seed=seed, estimate=None, model=None
    )


def _as_in_training(dataset: Dataset, trained: "Trained", mend: bool, display: Display) -> Dataset:
    """With the policy's structure, the masks of its observations, and mended ends."""
    observations, actions = trained.blueprint.observations, trained.blueprint.actions
    dataset = unflattened(dataset, observations.space, actions.space)
    if dataset.action_space is None:
        raise InputError(f"{dataset.name} holds no actions to compare with. Use --env instead.")
    changes: list[str] = []
    episodes = mend_ends(Survey(dataset), None, changes) if mend else list(dataset)
    for change in changes:
        display.note(change)
    if ObservedMask.find(observations, actions) is not None:
        check_fit(dataset, observations, actions, "the policy")
        episodes = [with_observed_masks(each, observations, actions) for each in episodes]
    return Dataset(episodes, **facts(dataset))


def _distrust(estimates: Mapping[str, Any]) -> list[str]:
    """One warning for the doubt that all estimates have, and one for each further set of doubts."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, estimate in estimates.items():
        if name == "model":  # Its doubts are a part of the verdict.
            continue
        first, *further = estimate["doubts"]
        groups.setdefault((first,), []).append(name.upper())
        if further:
            groups.setdefault(tuple(further), []).append(name.upper())
    return [
        f"{', '.join(names)} cannot be trusted: {'; '.join(why)}." for why, names in groups.items()
    ]
