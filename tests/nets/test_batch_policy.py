"""A loaded policy on many observations at once."""

import functools

import numpy as np
import pytest
import toys
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

import tutelage
from tutelage import InputError
from tutelage.core import tree

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")

VECTOR = spaces.Box(-1, 1, (3,))


def trained(algo, observations, actions, **more):
    env = functools.partial(toys.Sampler, observations, actions)
    if algo not in toys.ONLINE:
        tutelage.record(env=env, policy="random", episodes=2, out="log")
        more["data"] = "log"
    return tutelage.load(tutelage.train(toys.small(algo) | more, env=env))


def drawn(space, rows, seed=0):
    """A batch, and its rows."""
    many = batch_space(space, rows)
    many.seed(seed)
    values = many.sample()
    return values, list(iterate(many, values))


def same(batch, rows):
    pairs = zip(tree.leaves(batch), zip(*map(tree.leaves, rows), strict=True), strict=True)
    return all(np.allclose(one, np.array(other), atol=1e-4) for one, other in pairs)


@pytest.mark.parametrize(("algo", "name"), [("iql", "images"), ("iql", "mixed"), ("dqn", "binary")])
def test_a_batch_gives_what_its_rows_give(algo, name):
    observations, actions = toys.SPACES[name]
    policy = trained(algo, observations, actions)
    (obs, each_obs), (taken, each_taken) = drawn(observations, 5), drawn(actions, 5)
    assert same(policy.batch.act(obs), map(policy.act, each_obs))
    values = policy.batch.q_values(obs, taken)
    assert values.shape == (5, 1 if algo == "dqn" else 2)
    assert same(values, map(policy.q_values, each_obs, each_taken))
    assert policy.batch.features(obs).shape == (5, 16 if algo == "dqn" else 64)


def test_probabilities_are_the_shares_of_the_demonstrated_choices():
    choices = np.array([[5, 0]] * 6 + [[6, 2]] * 2)
    space = spaces.MultiDiscrete([2, 3], start=[5, 0])
    data = tutelage.Dataset([tutelage.Episode(np.zeros((8, 1)), choices)], action_space=space)
    batch = tutelage.load(tutelage.train(algo="bc", data=data, steps=1500)).batch
    obs, masks = np.zeros((2, 1)), [[1, 1, 1, 1, 1], [1, 1, 0, 1, 1]]
    expected = np.array([[0.75, 0.25, 0.75, 0, 0.25], [0.75, 0.25, 0, 0, 1]])
    assert batch.probabilities(obs, masks) == pytest.approx(expected, abs=0.03)
    assert batch.act(obs, masks).tolist() == [[5, 0], [5, 2]]
    chances = np.exp(batch.log_prob(obs, [[6, 0], [6, 0]], masks))
    assert chances == pytest.approx([0.25 * 0.75, 0], abs=0.02)


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_density_integrates_to_1_in_the_environments_units(algo):
    policy = trained(algo, VECTOR, spaces.Box(10, 30, (1,)))
    grid, step = np.linspace(-20, 60, 8000, retstep=True)
    density = np.exp(policy.batch.log_prob(np.zeros((8000, 3)), grid[:, None]))
    assert density.sum() * step == pytest.approx(1, abs=2e-3)
    assert density[(grid < 10) | (grid > 30)].any() == (algo == "ppo")
    median = grid[np.searchsorted(density.cumsum() * step, 0.5)]
    assert median == pytest.approx(policy.act(np.zeros(3))[0], abs=0.05)


def test_each_row_of_a_policy_that_remembers_has_its_own_episode():
    policy = trained("bc", VECTOR, VECTOR, policy={"memory": "gru", "past_actions": 1})
    obs = np.random.default_rng(0).uniform(-1, 1, (3, 2, 3))
    together = [policy.batch.act(obs[0]), policy.batch.act(obs[1])]
    policy.batch.features(obs[0])  # It must not move the episodes on.
    policy.batch.reset(np.array([False, True]))
    together.append(policy.batch.act(obs[2]))
    for row in (0, 1):
        for step in range(3):
            if step == 0 or (row, step) == (1, 2):
                policy.reset()
            assert together[step][row] == pytest.approx(policy.act(obs[step, row]), abs=1e-6)
    with pytest.raises(InputError, match=r"remembers 2 episodes.*has 3 rows"):
        policy.batch.act(obs[:, 0])
    policy.batch.reset()
    assert policy.batch.act(obs[:, 0])[0] == pytest.approx(together[0][0], abs=1e-6)


def test_what_a_batch_cannot_give_is_refused():
    space = spaces.Dict(a=VECTOR, b=VECTOR)
    batch, rows = trained("bc", space, VECTOR).batch, np.zeros((2, 3))
    obs = {"a": rows, "b": rows}
    for call, message in [
        (lambda: batch.act({"a": rows, "b": rows[:1]}), "has 1 and 2 rows"),
        (lambda: batch.act({"a": rows[:0], "b": rows[:0]}), "has 0 rows"),
        (lambda: batch.act({"a": rows[0], "b": rows[0]}), r"has the shape \(\)"),
        (lambda: batch.act({"a": rows, "b": rows + np.nan}), "nan"),
        (lambda: batch.log_prob(obs, rows[:1]), "2 observations and 1 actions"),
        (lambda: batch.probabilities(obs), "use `log_prob`"),
        (lambda: batch.q_values(obs, rows), "no Q-values"),
        (lambda: batch.reset([0, 1]), "one true or false for each row"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_a_chunk_has_no_density():
    with pytest.raises(InputError, match="no probability for a single action"):
        trained("bc", VECTOR, VECTOR, policy={"chunk": 2}).batch.log_prob([[0, 0, 0]], [[0, 0, 0]])
