"""Whether the plan needs a flow policy, or the plain clone is good enough.

Quick regressions come first, so a program's demonstrations cost no training here.
"""

import dataclasses
import functools

import numpy as np

from tutelage.buffers.recordings import Recordings
from tutelage.config.settings import Settings, TuningSettings
from tutelage.core import tree
from tutelage.core.actions import ActionCodec, with_bounds
from tutelage.core.episode import Episode
from tutelage.core.masks import with_observed_masks
from tutelage.data.checks.comparable import why_incomparable
from tutelage.data.checks.demonstrator import Demonstrator
from tutelage.data.dataset import Dataset
from tutelage.envs.rules import rules_of
from tutelage.judge.rollouts import Evaluation
from tutelage.maths.statistics import standard_error
from tutelage.nets.acting import Greedy
from tutelage.nets.trained import Trained
from tutelage.run import cameras
from tutelage.run.assembly import Assembly
from tutelage.run.cloning import flow_preset
from tutelage.run.losses import IMAGE_BATCH
from tutelage.run.resources import Resources
from tutelage.system import stopping
from tutelage.training.evaluations import evaluated
from tutelage.training.stage import Place
from tutelage.training.tuning import merits

ON_VECTORS, ON_CAMERAS = (5000, 1500), (1500, 3000)
"""The updates of the plain clone and of the flow policy that are tried."""

EPISODES, SEED, SLICE = 20, 875_000, 50

SHORTFALL = 0.15
"""By what share a clone may miss the demonstrations' level, and still be good enough."""

OF_OTHER_PLANS = (
    "init", "stages", "policy", "learner", "losses", "rewards", "explore", "tether",
    "envs", "workers", "record", "statistics",
)  # fmt: skip
"""Whoever sets one of these has a learner in mind, or a policy."""


def like_a_person(demos: Recordings, resources: Resources) -> Demonstrator | None:
    """The measures of a demonstrator whose actions persist for reasons that neither the
    observation nor the quality of the episode explains. Of a camera they take in only a few
    pixels, so there they rule out less. Grids are not measured."""
    layout, codec = resources.spaces
    if layout.has_images and not cameras.cameras_of(demos, layout):
        return None
    shown = Demonstrator(demos.dataset, layout, codec)
    return shown if shown.is_measurable and shown.has_intentions() else None


def why_flow(settings: Settings, shown: Demonstrator, resources: Resources) -> str | None:
    """What was measured, if a plain clone falls short and a flow policy promises more."""
    demos = resources.recordings
    assert demos is not None
    unset = Settings()
    if demos.streams or any(getattr(settings, k) != getattr(unset, k) for k in OF_OTHER_PLANS):
        return None
    tuning = settings.tuning
    settings = dataclasses.replace(settings, tuning=TuningSettings(), guard={}, success_bonus=None)
    # Sized now, since evaluation workers close the environment that it asks for masks.
    as_flow = flow_preset.sized(dataclasses.replace(settings, algo="flow"), resources)
    evaluator = None if tuning.episodes == 0 else resources.evaluator
    held = [demos.dataset[i] for i in demos.held_out(settings.data.held_episodes)]
    if evaluator is None and not held:
        return None
    resources.display.note(
        "The observation does not explain the actions, as is usual with people. Trying a plain "
        "clone first."
    )
    filmed = resources.spaces.observations.has_images
    plain_updates, flow_updates = ON_CAMERAS if filmed else ON_VECTORS
    learner = {"batch_size": IMAGE_BATCH} if filmed else {}
    as_bc = dataclasses.replace(settings, algo="bc", learner=learner)
    plain = _trained(as_bc, plain_updates, resources, hold_out=evaluator is None)
    if evaluator is None:
        normalized = (settings.action_units or demos.dataset.action_units) == "normalized"
        share = shown.persistence_of(held, functools.partial(_actions, plain, normalized))
        if share is None:
            return None
        return (
            f"a plain clone's errors on held-out episodes are large, and {share:.0%} of them "
            "persists from step to step"
        )
    assert resources.eval_env is not None
    trial = EPISODES, SEED + settings.seed
    found = evaluated(evaluator, plain, *trial)
    shortfall = _shortfall(found, demos.dataset, rules_of(resources.eval_env).time_limit)
    if shortfall is None:
        return None
    resources.display.note(f"It falls short: {shortfall}. Trying a briefly trained flow policy.")
    rival = evaluated(evaluator, _trained(as_flow, flow_updates, resources, hold_out=False), *trial)
    of_plain, of_flow = merits([[found], [rival]])
    if (of_flow - of_plain).mean() <= standard_error(of_flow - of_plain):
        return None
    return f"a plain clone falls short ({shortfall}), and a briefly trained flow policy does better"


def _trained(settings: Settings, updates: int, resources: Resources, hold_out: bool) -> Trained:
    """Nothing of it is written. The first of two stages holds no episodes out."""
    place = Place(of=1 if hold_out else 2)
    brief = dataclasses.replace(settings, steps=updates)
    driver = Assembly(brief, resources, place, None).stage.driver
    while driver.steps < updates:
        stopping.check()
        driver.advance(min(updates, driver.steps + SLICE))
    return driver.trained()


def _actions(trained: Trained, normalized: bool, episode: Episode) -> tree.Tree:
    layout, codec = trained.blueprint.observations, trained.blueprint.actions
    masks = with_observed_masks(episode, layout, codec).action_masks
    steps = slice(len(episode))
    actions = Greedy.of(trained)(tree.take(episode.observations, steps), tree.take(masks, steps))
    if not normalized:
        return actions
    inner, unbounded = codec.encode(actions), np.full(codec.dimensions, np.inf)
    plain = ActionCodec(with_bounds(codec.space, -unbounded, unbounded))
    return plain.decode(inner)


def _shortfall(found: Evaluation, dataset: Dataset, time_limit: int | None) -> str | None:
    """None if the clone is good enough. Recordings do not say which of their episodes succeeded."""
    if found.success_rate is not None and found.success_rate >= 1 - SHORTFALL:
        return None
    name, earned, shown, origin = "return", np.array(found.returns), np.zeros(1), 0.0
    if (returns := dataset.returns) is not None and not why_incomparable(dataset, time_limit):
        shown = returns
    elif returns is not None:
        rewards = [episode.rewards for episode in dataset if episode.rewards is not None]
        name, earned = "mean best reward", np.array(found.best_rewards)
        shown = np.array([each.max() for each in rewards], float)
        origin = float(np.mean([each[0] for each in rewards], dtype=float))
    ours, theirs = earned.mean(), shown.mean()
    if theirs == origin:  # The recorded rewards, if there are any, show no level to reach.
        if found.success_rate is None:
            return "the demonstrations have no rewards that would show it to be good enough"
        return f"it succeeds in {found.success_rate:.0%} of {found.episodes} episodes"
    luck = 2 * np.hypot(standard_error(earned), standard_error(shown))
    if ours >= theirs - max(SHORTFALL * abs(theirs - origin), luck):
        return None
    return f"its {name} is {ours:.3g}, and the demonstrations' is {theirs:.3g}"
