"""Demonstrations whose rewards are not the environment's, and successes that forfeit reward."""

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage.training.reward_check import Steps, differing_rewards

REWARDS = {
    "dense": lambda x: 5 - x[:, 0] ** 2 + x[:, 1],
    "sparse": lambda x: 1.0 * (x[:, 0] > 1.5),
    "lucky": lambda x: x[:, 0] + np.random.default_rng(len(x)).normal(size=len(x)),
}


def steps(kind, rows, centre=0.0, change=lambda rewards: rewards):
    features = np.random.default_rng(rows).normal(centre, 1, (rows, 4))
    return Steps(features, change(REWARDS[kind](features)))


@pytest.mark.parametrize("kind", REWARDS)
@pytest.mark.parametrize("centre", [0, 1, 3, 30])
def test_a_demonstrator_who_goes_elsewhere_and_earns_more_raises_no_alarm(kind, centre):
    assert differing_rewards(steps(kind, 500, centre), steps(kind, 1000)) is None


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("dense", lambda r: 2 * r),
        ("dense", lambda r: r - 3),
        ("dense", lambda r: -r),
        ("sparse", lambda r: 10 * r),
        ("sparse", lambda r: r - 1),
        ("lucky", lambda r: 100 * r),
    ],
)
def test_another_scale_offset_or_sign_is_noticed(kind, change):
    assert differing_rewards(steps(kind, 500, change=change), steps(kind, 1000)) is not None


def test_a_prize_that_the_policy_has_only_come_near_raises_no_alarm():
    collected = steps("sparse", 1000, change=np.zeros_like)
    at_the_goal = np.vstack([collected.features[:90] + 0.1, np.full((10, 4), 30)])
    assert differing_rewards(Steps(at_the_goal, 1.0 * (np.arange(100) < 90)), collected) is None


def test_a_policy_that_stays_in_a_goal_which_the_demonstrator_only_grazes_raises_no_alarm():
    collected = steps("sparse", 1000, change=lambda rewards: 1.0 * (np.arange(1000) < 990))
    shown = Steps(collected.features[:100] + 0.1, 1.0 * (np.arange(100) < 10))
    assert differing_rewards(shown, collected) is None


def test_other_rewards_mislead_neither_the_critics_nor_the_tether(here):
    """The recording claims a thousand times the best reward for its poor actions."""
    rng = np.random.default_rng(0)
    seen = rng.choice([-1.0, 1], (200, 1))
    actions = seen / 10 + rng.normal(0, 0.05, seen.shape)
    demos = tutelage.Dataset.from_arrays(seen, actions, np.full(200, 1e3), terminated=np.ones(200))
    run = tutelage.train(data=demos, env="toys:Bandit-v0", steps=5000)
    assert sum("rewards are not the environment's" in text for text in run.warnings) == 1
    assert run.evaluation.return_mean > -0.02 and run.metrics["tether/strength"] < 0.25
    resumed = tutelage.resume(run, steps=5200)
    assert resumed.metrics["tether/strength"] < run.metrics["tether/strength"]


class Ledge(gymnasium.Env):
    """Every step earns 1, and the action 1 ends the episode with a success."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, discrete):
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.uniform(-1, 1, 1).astype("f"), {}

    def step(self, action):
        self.steps += 1
        won = bool(np.ravel(action)[0] > 0)
        return np.zeros(1, "f"), 1.0, won, self.steps == 20, {"is_success": won}


@pytest.mark.parametrize("discrete", [False, True])
def test_the_plan_does_not_learn_to_hover_but_without_the_bonus_it_would(discrete, here):
    actions = np.array([1, 1]) if discrete else np.full((2, 1), 0.1)
    demos = tutelage.Dataset.from_arrays(
        np.array([[-1.0], [1]]), actions, [1, 1], terminated=[1, 1]
    )
    config = {"data": demos, "env": lambda: Ledge(discrete), "steps": 4000, "log_every": 500}
    config |= {"guard.episodes": 0} | ({"learner.rollout_steps": 16} if discrete else {})
    runs = [tutelage.train(config, settings={"success_bonus": bonus}) for bonus in (None, 0)]
    finishing, hovering = (toys.log(run)[-1]["eval/success_rate"] for run in runs)
    assert (finishing, hovering) == (1, 0)
