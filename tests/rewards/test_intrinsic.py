"""Curiosity and RND lead a learner to a reward that chance does not find."""

import gymnasium
import jax
import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage.core.batch import Action, Batch
from tutelage.nets.normalizer import Normalizer
from tutelage.parts.rewarding import RewardContext, RewardSetup
from tutelage.rewards.curiosity import Curiosity
from tutelage.rewards.rnd import RND

pytestmark = pytest.mark.usefixtures("here")

LENGTH = 16


class Ladder(gymnasium.Env):
    """One of three actions climbs a rung, and the others drop two. Only the top pays."""

    observation_space, action_space = spaces.Discrete(LENGTH + 1), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.rung = self.steps = 0
        return 0, {}

    def step(self, action):
        self.rung = self.rung + 1 if action == self.rung % 3 else max(0, self.rung - 2)
        self.steps, top = self.steps + 1, self.rung == LENGTH
        return self.rung, float(top), top, self.steps == 40, {}


def climbed(rewards):
    config = {"algo": "ppo", "rewards": rewards, "learner.rollout_steps": 32, "steps": 25_000}
    config |= {"learner.entropy_weight": 0.02, "evaluation.every": 25_000}
    return tutelage.train(config, env=Ladder, quiet=True).evaluation.return_mean


def test_the_ladder_is_climbed_with_either_and_not_without():
    assert climbed({}) == 0
    assert climbed({"rnd": {"weight": 0.1}}) == 1
    assert climbed({"curiosity": {"weight": 0.1}}) == 1


@pytest.mark.parametrize("part", [RND(hidden=(16,), learning_rate=0.01), Curiosity(hidden=(16,))])
def test_an_unseen_step_pays_more_and_the_mean_pays_nothing(part):
    blueprint = toys.blueprint(spaces.Discrete(4), spaces.Discrete(2))
    state = part.init(RewardSetup(blueprint, np.random.default_rng(0), None, 0))
    context = RewardContext(jax.random.key(0), 0.99, None, None, Normalizer((None,)))
    action = Action(np.zeros((2, 0), "f"), np.array([[0], [1]]))
    seen = Batch(np.array([0, 1]), action, next_obs=np.array([1, 0]))
    mixed = Batch(np.array([0, 2]), action, next_obs=np.array([1, 3]))
    assert part.score(state, mixed, context).tolist() == [0, 0]  # It has learned nothing yet.
    update = jax.jit(lambda state: part.update(state, seen, context)[0])
    for _ in range(200):
        state = update(state)
    old, new = part.score(state, mixed, context).tolist()
    assert new > 0.01 and old == pytest.approx(-new)


@pytest.mark.parametrize("algo", ["sac", "dqn"])
def test_a_learner_with_replay_takes_both_and_resumes(algo, quick_compiling):
    config = toys.small(algo) | {"rewards": {"rnd": {}, "curiosity": {}}, "policy.window": 2}
    run = tutelage.resume(tutelage.train(config, env="CartPole-v1"), steps=32)
    assert run.metrics["rnd/error"] > 0 and run.metrics["curiosity/inverse_loss"] > 0
    assert toys.arrays(run)["rewards.rnd.moments.count"] == run.updates
