"""Every learner, on every space that it claims: update, save, load, act, resume."""

import functools
import re

import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage import InputError
from tutelage.core import registry

CLAIMS = {
    "bc": list(toys.SPACES),
    "flow": ["scalars", "binary"],
    "ppo": list(toys.SPACES),
    "td3": ["matrices", "scalars"],
    "sac": ["scalars", "discrete", "images"],
    "dqn": ["binary"],
    "cql": ["matrices", "images"],
    "iql": ["scalars", "binary"],
    "rebrac": ["matrices"],
}
"""Beyond the spaces of `check_learner`."""
SPACES = toys.SPACES


pytestmark = pytest.mark.usefixtures("here", "quick_compiling")


def optimizer_steps(run):
    """The most that any of the learner's optimizers has made, by the last checkpoint."""
    state = toys.arrays(run)
    return max(state[name] for name in state if re.fullmatch(r"learner\..*moments\.count", name))


@pytest.mark.parametrize(
    "algo",
    [n for n in registry.names("learner") if registry.is_ours("learner", n)],
)
def test_our_learners_keep_the_contract(algo):
    tutelage.testing.check_learner(algo)


@pytest.mark.parametrize(("algo", "name"), [(a, n) for a, names in CLAIMS.items() for n in names])
def test_a_learner_takes_the_spaces_that_it_claims(algo, name):
    observations, actions = SPACES[name]
    env = functools.partial(toys.Sampler, observations, actions)
    tutelage.record(env=env, policy="random", episodes=3, out="demos")
    run = tutelage.train(toys.small(algo), data="demos", env=env)
    assert run.updates > 0
    resumed = tutelage.resume(run, steps=2 * max(run.env_steps, run.updates), settings={"env": env})
    assert resumed.updates > run.updates
    assert optimizer_steps(resumed) == resumed.updates  # A fresh state would have counted fewer.
    policy = tutelage.load(run)
    assert (policy.observation_space, policy.action_space) == (observations, actions)
    assert tutelage.evaluate(run, env=env, episodes=1).returns == (5,)  # It checks every action.


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("algo", ["ppo", "td3", "sac", "iql"])
def test_a_trunk_is_shared_or_separate_and_critics_have_their_own_layers(algo, shared):
    config = toys.small(algo, critic_hidden=[7, 5], critic_activation="elu", critic_layer_norm=True)
    if algo == "iql":
        tutelage.record(env="Pendulum-v1", policy="random", episodes=1, out="log")
        config["data"] = "log"
    run = tutelage.train(config, env="Pendulum-v1", trunk={"name": "toys:Trunk", "shared": shared})
    state, weight = toys.arrays(run), "trunk.module.arrays.mlp.layers.0.weight"
    actors, critics = (
        state[f"learner.learning.actor.{weight}"],
        state.get(f"learner.valuing.critics.{weight}"),
    )
    assert (critics is None) == shared  # A shared trunk is stored once, with the actor.
    assert not np.array_equal(actors, critics)
    assert state["learner.valuing.critics.bodies.0.linear.1.weight"].shape == (7, 5)
    assert state["learner.valuing.critics.bodies.0.norms.1.gain"].shape == (5,)
    assert tutelage.load(run, trunk=toys.Trunk).act([1, 0, 0]).shape == (1,)


UNBOUNDED = spaces.Box(-1, np.array([1, np.inf], "f"))


@pytest.mark.parametrize(
    ("config", "actions", "message"),
    [
        ({"algo": "td3"}, spaces.Discrete(2), "continuous actions only.*dqn or ppo"),
        ({"algo": "td3"}, SPACES["mixed"][1], "Use --algo ppo"),
        ({"algo": "dqn"}, spaces.Box(-1, 1), "discrete actions only.*sac"),
        ({"algo": "sac"}, UNBOUNDED, "dimension 1 of"),
        ({"algo": "ddpg"}, UNBOUNDED, "dimension 1 of"),
        ({"algo": "ppo", "explore": "ou"}, spaces.Box(-1, 1), "is on-policy"),
        ({"algo": "dqn", "explore": "gaussian"}, spaces.Discrete(2), "explore=epsilon"),
        ({"algo": "td3", "explore": "epsilon"}, spaces.Box(-1, 1), "explore=gaussian"),
        ({"algo": "bc"}, spaces.Discrete(2), "--data"),
    ],
)
def test_what_cannot_work_is_refused_with_what_would(config, actions, message, here):
    with pytest.raises(InputError, match=message):
        tutelage.train(config, env=lambda: toys.Counter(actions))
    assert not any(here.iterdir())


def test_ppo_takes_actions_without_bounds():
    run = tutelage.train(toys.small("ppo"), env=lambda: toys.Counter(UNBOUNDED))
    assert UNBOUNDED.contains(tutelage.load(run).act([0.0]))
