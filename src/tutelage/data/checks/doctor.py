"""What looks wrong with recordings that can be read, each finding with its remedy.

`inspect` warns of the following. `train` prints the same warnings, and refuses data that would give
a wrong policy.

- **Normalised actions.** They lie in [-1, 1], or roughly so in RLlib's files, although the bounds
  are others and nothing states the units. Pass `--action-units normalized` or `env`.
- **Actions out of bounds.** Values exceed the bounds or, where none are known, a few are hundreds
  of times the usual size. Pass `--env`. Training clips them, and so does `convert --repair`.
- **A mask forbids the action that was taken.** Check that true means allowed.
- **Time limits stored as terminations.** Terminations fall on the environment's limit, or pile up
  at the greatest length with no clock, goal or final reward to explain them. Run
  `convert --repair`.
- **No end is flagged.** The data has rewards, but only ids or breaks separate its episodes.
  `convert` marks them as truncated.
- **Terminations are missing.** No episode terminates, yet their lengths vary widely. Run
  `convert --terminate`.
- **Episodes ran together.** They exceed the environment's limit, and the observations jump there.
  Run `convert --repair --env ID`.
- **Rows are missing.** A next observation is not the following row's, and no flag is set. The
  episode is cut there, and `convert --drop` can leave the pieces out.
- **A final observation comes from after the reset.** It equals the next episode's first more often
  than by chance. Run `convert --repair`.
- **Constant columns.** A column never changes in data of 20 steps or more, and is no unused place
  of a one-hot code. Check the logger.
- **A frozen sensor or a fault code** in [a continuous process](#bad-cells). Leave those rows out
  with the option `where`.
- **Duplicate episodes.** Their observations, actions and rewards are equal, and they are not just
  short paths through a few states. Run `convert --repair`.
- **Another environment.** The data has other spaces, another id or another time limit. Correct
  `--env`, or set `env.kwargs.max_episode_steps`.
- **Filtered observations.** Values lie well outside the environment's bounds. Add the wrapper with
  which they were recorded to `env.wrappers`.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium import spaces
from jaxtyping import Float

from tutelage.core import tree
from tutelage.core.actions import ActionCodec
from tutelage.core.rules import Rules
from tutelage.core.spaces import summary
from tutelage.core.terminal import shell_word
from tutelage.core.words import counted, some_of
from tutelage.data.checks import fit, symptoms
from tutelage.data.checks.survey import Range, Survey
from tutelage.data.dataset import ActionUnits
from tutelage.data.process import advice
from tutelage.data.process.stretch import is_process
from tutelage.data.rows import BrokenOff, Unflagged

CONVERT = "tutelage convert SOURCE --out DEST"

ENOUGH_STEPS = 20
"""In fewer steps, a column may be constant by chance."""


def diagnose(
    survey: Survey, actions: ActionCodec | None, units: ActionUnits | None, rules: Rules | None
) -> list[str]:
    """The warnings of `inspect` and of `train`, beside those of the reader.

    The data must fit `actions` and `rules`. `units` is None where nobody has stated them.
    """
    limit = None if rules is None else rules.time_limit
    warnings: list[str] = []
    if actions is not None and survey.dataset.action_space is not None:
        warnings += _actions(survey, actions, units, rules is not None)
    if rules is not None:
        warnings += _other_task(survey, rules)
    if is_process(survey.dataset):  # It has no ends to get wrong.
        return [
            *warnings,
            *_constants(survey),
            *advice.faults(survey.dataset),
            *_duplicates(survey),
        ]
    if rules is not None:
        warnings += _other_limit(survey, rules)
    warnings += [*_false_terminations(survey, limit), *_missing_ends(survey, limit)]
    return [*warnings, *_chains(survey), *_constants(survey), *_duplicates(survey)]


def _actions(
    survey: Survey, actions: ActionCodec, units: ActionUnits | None, has_env: bool
) -> Iterator[str]:
    dataset = survey.dataset
    values = actions.separate(tree.concatenate([e.actions for e in dataset])).continuous
    if values.size:
        span = f"{values.min():.4g} to {values.max():.4g}"
        if units is None and fit.look_normalised(values, actions, dataset.format):
            share = "All" if np.abs(values).max() <= 1.001 else "Most"
            if has_env or actions.scale.max() > 1 or "rllib" not in dataset.format:
                cause = f"but the bounds are {summary(actions.space)}"
                remedy = "--action-units normalized"
            else:  # The only bounds at hand are the range of these very values.
                cause = "and the file does not say what the environment's bounds are"
                remedy = "--action-units normalized with --env or action_bounds"
            yield (
                f"{share} actions lie in [-1, 1], {cause}. If the log holds normalised actions, "
                f"pass {remedy}; if not, --action-units env."
            )
        if (outside := fit.outside(values, actions, units)).any():
            yield (
                f"{outside.mean():.1%} of the action values lie outside "
                f"{'[-1, 1]' if units == 'normalized' else 'the bounds'} (they span {span}), and "
                "are clipped for training. That is right if the environment clipped them too, and "
                f"`{CONVERT} --env ID --repair` stores them so; if not, check --action-units."
            )
        elif not (has_env or survey.first_hand) and (usual := _usual_size(values)) is not None:
            yield (
                f"The actions span {span}, although nine in ten lie within {usual:.3g} of their "
                "median. They may have been logged before they were clipped, and their range would "
                "be taken for the bounds. Pass --env, or train with --set action_bounds=[LOW,HIGH]."
            )
    if broken := fit.steps_against_their_masks(dataset, actions):
        yield (
            f"In {broken} of {dataset.steps} steps the mask forbids the action that was taken, "
            "which is then treated as allowed. Check that true means allowed."
        )


def _usual_size(values: Float[np.ndarray, "steps dimensions"]) -> float | None:
    """How far most values of a dimension stray, if a lone few stray hundreds of times as far."""
    for column in values.T:
        sample = column[:: 1 + len(column) // 10_000]
        distances = np.abs(column - np.median(sample))
        usual = float(np.quantile(distances[:: 1 + len(column) // 10_000], 0.9))
        # A controller that works in bursts comes near its bounds often, or rests at one value.
        furthest = float(distances.max())
        lone = np.count_nonzero(distances > furthest / 2) <= len(column) / 200
        if lone and furthest > 100 and 200 * usual < furthest < 10_000 * usual:
            return usual
    return None


def _other_task(survey: Survey, rules: Rules) -> Iterator[str]:
    dataset, layout = survey.dataset, rules.observations
    ids = [name.rpartition(":")[2] for name in (dataset.env_id, rules.id) if name]
    if len(set(ids)) == 2:
        yield (
            f"The data was recorded in {dataset.env_id}, not in {rules.name}. Unless the two "
            f"behave alike, pass --env {shell_word(str(dataset.env_id))}."
        )
    if survey.first_hand and dataset.observation_space == layout.space:
        return  # Some environments overstep their own bounds.
    seen, beyond = {each.label: each for each in survey.observations}, []
    for label, space in zip(layout.labels, layout.leaves, strict=True):
        if isinstance(space, spaces.Box) and (found := seen.get(label)) and found.low.size:
            low, high = (np.ravel(end).astype(float) for end in (space.low, space.high))
            if found.image:
                low, high = low.min(keepdims=True), high.max(keepdims=True)
            margin = 0.05 * (found.high - found.low) + 1e-5
            columns = np.flatnonzero((found.low < low - margin) | (found.high > high + margin))
            beyond += [(found, column, low[column], high[column]) for column in columns.tolist()]
    if beyond:
        found, column, low, high = beyond[0]
        yield (
            f"{counted(len(beyond), 'column')} of the observations cannot come from {rules.name}: "
            f"{found.name(column)} spans {found.low[column]:.4g} to {found.high[column]:.4g}, and "
            f"its bounds are {low:.4g} to {high:.4g}. If they were standardised or rescaled, a "
            "policy needs the same when it acts: add that wrapper with --set env.wrappers=[NAME]."
        )


def _other_limit(survey: Survey, rules: Rules) -> Iterator[str]:
    limit, longest = rules.time_limit, int(survey.lengths.max())
    if limit is None:
        return
    setting = (
        f"--set env.kwargs.max_episode_steps={longest}"
        if rules.registered
        else f"an environment that is limited to {longest:,} steps"
    )
    if longest > limit:
        joined = any(symptoms.run_together(episode, limit) for episode in survey.dataset)
        yield (
            f"The time limit of {rules.name} is {limit:,} steps, and is exceeded by "
            f"{counted(int((survey.lengths > limit).sum()), 'episode')} of up to {longest:,}. "
        ) + (
            f"Ends are missing, as the observations jump every {limit:,} steps. To cut them "
            f"there, run `{CONVERT} --env ID --repair`."
            if joined
            else f"Either ends are missing, or the recording had another limit: pass {setting}."
        )
    elif longest < limit and symptoms.apparent_limit(survey):
        cut = (survey.lengths == longest) & ~survey.terminated
        if (cut | symptoms.false_terminations(survey, limit)).sum() > 1:
            yield (
                f"The episodes are cut at {longest:,} steps, but those of {rules.name} at "
                f"{limit:,}, so their returns do not compare. To run as in the recording, pass "
                f"{setting}."
            )


def _false_terminations(survey: Survey, limit: int | None) -> Iterator[str]:
    if (suspects := symptoms.false_terminations(survey, limit)).any():
        length = int(survey.lengths[suspects][0])
        yield (
            f"{suspects.sum():,} of {counted(int(survey.terminated.sum()), 'termination')} fall on "
            f"step {length:,}, which {'is the' if length == limit else 'looks like a'} time limit. "
            "Training takes them as truncated, unless data.mend_ends=false. To store them so, "
            f"run `{CONVERT}{' --env ID' * (length == limit)} --repair`."
        )


def _missing_ends(survey: Survey, limit: int | None) -> Iterator[str]:
    dataset, lengths = survey.dataset, survey.lengths
    if survey.terminated.any() or len(dataset) < 2 or dataset[0].rewards is None:
        return
    full = symptoms.apparent_limit(survey) or limit
    early = int((lengths < (full or np.inf)).sum())
    unflagged = all(isinstance(episode, Unflagged) for episode in dataset)
    if symptoms.ends_are_scattered(survey, limit):
        yield (
            f"Ends may be missing: none of the {len(dataset):,} episodes is terminated, yet they "
            f"stop after anything from {lengths.min():,} to {lengths.max():,} steps. Learners "
            "that use rewards will bootstrap past those ends. If the task ended "
            f"there, run `{CONVERT} --terminate`."
        )
    elif unflagged and lengths.max() > 1:
        partial = f" --min-length {full}` marks them so, and leaves out the {early} partial ones."
        yield (
            f"Ends are missing: no flag is set in any of the {len(dataset):,} episodes, so all "
            f"are taken as truncated. If they ran out of time, `{CONVERT}"
            + (partial if full and 0 < early < len(dataset) else "` marks them so.")
        )


def _chains(survey: Survey) -> Iterator[str]:
    dataset = survey.dataset
    broken = [n for n, episode in enumerate(dataset) if isinstance(episode, BrokenOff)]
    flagged = not all(isinstance(episode, Unflagged) for episode in dataset)
    told = any("is not the following" in warning for warning in dataset.warnings)
    if broken and flagged and not told:
        yield (
            f"The chain of observations is broken in {counted(len(broken), 'place')}, first after "
            f"step {len(dataset[broken[0]]) - 1:,} of episode {broken[0]:,}: the next observation "
            "is not the following row's, and no flag is set. Steps or ends are missing. Episodes "
            f"were cut there, which is safe for learning but splits their returns. `{CONVERT} "
            f"--drop {','.join(map(str, broken[:8]))}{',...' * (len(broken) > 8)}` leaves out the "
            "pieces that were cut short."
        )
    if (leaked := symptoms.leaked_starts(survey)).any():
        yield (
            f"The chain of observations is broken at {leaked.sum():,} of {len(dataset):,} ends: "
            "the final observation is the next episode's first, so it was logged after the reset. "
            "Training leaves those observations out, unless data.mend_ends=false. To store the "
            f"episodes so, run `{CONVERT} --repair`."
        )


def _constants(survey: Survey) -> Iterator[str]:
    if survey.lengths.sum() < ENOUGH_STEPS:
        return
    check = (
        "If they should vary, check the logger and record again; `tutelage inspect SOURCE --json` "
        "gives every column's range."
    )
    # What an environment shows is as it is, and a lone constant stands in for no observation.
    seen = [] if survey.first_hand else survey.observations
    if sum(each.low.size + each.image for each in seen) > 1 and (names := _constant_columns(seen)):
        yield (
            f"Constant observations: {some_of(names, 4)}. A policy learns nothing from them, and "
            f"may act oddly if they change. {check}"
        )
    if not (names := _constant_columns(survey.actions)):
        return
    if not any(each.low.any() or each.high.any() for each in survey.actions):
        yield (
            f"Constant actions: {some_of(names, 4)}. A clone will do nothing else. If the actions "
            "were not logged, imitate the states alone: --algo gail --set data.actions=false."
        )
    elif not survey.first_hand:
        yield f"Constant actions: {some_of(names, 4)}. A clone will never change them. {check}"


def _constant_columns(ranges: Sequence[Range]) -> list[str]:
    """A choice that never came up in a one-hot code, or among other buttons, is no fault."""
    names = []
    for each in ranges:
        constant = each.low == each.high
        if np.count_nonzero((each.low == 0) & (each.high == 1)) >= 2:
            constant &= (each.low != 0) & (each.low != 1)
        names += [
            f"{each.name(c)} is always {each.low[c]:.4g}" for c in np.flatnonzero(constant).tolist()
        ]
    return names


def _duplicates(survey: Survey) -> Iterator[str]:
    if copies := symptoms.duplicates(list(survey.dataset)):
        examples = some_of([f"{copy:,} repeats {first:,}" for copy, first in copies.items()], 4)
        yield (
            f"Duplicate episodes, {len(copies):,} of {len(survey.dataset):,}: {examples}. They "
            "weigh more than others, and may be both trained on and held out. To keep one of "
            f"each, run `{CONVERT} --repair`."
        )
