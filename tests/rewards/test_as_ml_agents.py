"""The settings that give ML-Agents' GAIL and VAIL, against values worked out in NumPy."""

import functools

import equinox as eqx
import jax
import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage.core.batch import Action, Batch
from tutelage.parts.rewarding import RewardContext, RewardSetup
from tutelage.parts.table import Table
from tutelage.rewards.airl import AIRL
from tutelage.rewards.gail import GAIL
from tutelage.rewards.vail import VAIL

pytestmark = pytest.mark.usefixtures("here")

LINE = spaces.Box(-9, 9, (1,))
ROWS = 40_000
PENALTY = {"penalty_on": "probability", "penalty_two_sided": True, "penalty_blend": "coordinate"}


def steps(value, truncated):
    """Rows whose two observations and whose action all have one value."""
    column, never = np.full((ROWS, 1), value, np.float32), np.zeros(ROWS, bool)
    action = Action(column, np.zeros((ROWS, 0), np.int32))
    return Batch((column, column), action, terminated=never, truncated=never | truncated)


def updated(kind, **settings):
    """The metrics of one update, in which the logit is 3 a − 2 b + action − 1.5 done. All four are
    1 in the demonstrations and 0 in the policy's steps. VAIL's code is that number, with σ = 1."""
    fixed = {"inputs": "actions", "done_flag": "ended", "statistics": "none", "hidden": ()}
    part = kind(**fixed, encoding_size=1, learning_rate=0.01, **settings)
    blueprint, demos = toys.blueprint(spaces.Tuple((LINE, LINE)), LINE), steps(1, True)
    state = part.init(RewardSetup(blueprint, np.random.default_rng(0), demos, 0.0))

    def weights(state):
        net = state.discriminator_state.net.discriminator if kind is VAIL else state.net
        return net.coder.weight, net.head.weight

    logit = np.float32([[3], [-2], [1], [-1.5]])
    state = eqx.tree_at(weights, state, (logit, np.ones((1, 1), np.float32)))
    context = RewardContext(jax.random.key(0), 0.9, jax.device_put(Table(demos)), None, None)
    return jax.jit(lambda: part.update(state, steps(0, False), context))()


@pytest.mark.parametrize(
    ("kind", "blend", "over"),
    [
        (GAIL, "coordinate", "first_observation"),
        (GAIL, "coordinate", "all"),
        (GAIL, "pair", "all"),
        (VAIL, "coordinate", "first_observation"),
    ],
)
def test_the_penalty_on_the_probability_is_its_expectation(kind, blend, over):
    rng, weights = np.random.default_rng(0), np.array([3, -2, 1, -1.5])
    shares = rng.uniform(size=(10**6, 4 if blend == "coordinate" else 1))
    logit = (shares * weights).sum(axis=1) + (kind is VAIL) * rng.normal(size=10**6)
    estimate = 1 / (1 + np.exp(-logit))
    slope = estimate * (1 - estimate) * (np.linalg.norm(weights) if over == "all" else 3)
    _, metrics = updated(kind, **PENALTY | {"penalty_blend": blend, "penalty_over": over})
    assert metrics["penalty"] == pytest.approx(np.mean((slope - 1) ** 2), rel=0.03)


def test_a_beta_of_2_moves_as_ml_agents_1_does():
    """Its KL is the sum over both sides, here ½ 0.5² + 0, so its β is half of ours."""
    state, _ = updated(VAIL, initial_beta=2.0, kl_target=0.25, beta_step=0.002)
    assert state.beta / 2 == pytest.approx(1 + 0.0005 * (0.125 - 0.5), abs=1e-6)


def ending(part, observations=LINE):
    """Three steps: one within an episode, one that terminates, and one at a time limit."""
    obs, flags = np.zeros((3, 1), np.float32), np.eye(3, dtype=bool)
    action = Action(obs + 0.5, np.zeros((3, 0), np.int32))
    setup = RewardSetup(toys.blueprint(observations, LINE), np.random.default_rng(0), None, 0.0)
    return part.init(setup), Batch(obs, action, None, None, obs, None, flags[1], flags[2])


@pytest.mark.parametrize(
    ("inputs", "flag", "columns"),
    [
        ("states", None, []),
        ("states", "ended", [[0, 1, 1]]),
        ("pairs", "terminated", [[0, 1, 0]]),
        ("actions", None, [[0.5] * 3, [0, 1, 0]]),
        ("actions", "ended", [[0.5] * 3, [0, 1, 1]]),
        ("actions", "none", [[0.5] * 3]),
    ],
)
def test_the_done_flag_goes_with_any_inputs(inputs, flag, columns):
    state, batch = ending(GAIL(inputs=inputs, done_flag=flag))
    evidence = state.net.evidence(batch, state.normalizer)
    assert evidence.rest.T.tolist() == columns
    assert state.net(evidence).shape == (3,)


def test_airls_potential_sees_no_flag():
    state, batch = ending(AIRL(done_flag="ended"))
    step = state.net.read(batch, state.normalizer)
    assert (step.rewarded.rest.T.tolist(), step.now.rest.size) == ([[0, 1, 1]], 0)


def test_a_cut_in_a_rollout_is_not_the_end_of_an_episode():
    """Episodes reach a time limit at every fifth step, and the horizon cuts at every second."""
    config = toys.brisk("ppo", rollout_steps=10, time_horizon=2) | {"envs": 1, "steps": 20}
    rewards = {"ended": lambda batch: batch.ended, "truncated": lambda batch: batch.truncated}
    run = tutelage.train(config, env=lambda: toys.Sampler(LINE, LINE), rewards=rewards)
    means = [run.metrics[f"{name}/reward_mean"] for name in rewards]
    assert means == pytest.approx([1 / 5, 3 / 5])


def test_the_cameras_encoding_and_the_code_have_widths_of_their_own():
    part = VAIL(inputs="states", hidden=(8,), camera_encoding_size=24, encoding_size=5)
    state, _ = ending(part, spaces.Tuple((spaces.Box(0, 255, (16, 16, 3), np.uint8), LINE)))
    net = state.discriminator_state.net.discriminator
    layers = net.trunk.cameras[0].dense, *net.body.linear, net.coder
    assert [layer.weight.shape for layer in layers] == [(2 * 2 * 32 + 1, 24), (24 + 1, 8), (8, 5)]


def test_gail_with_all_of_these_settings_teaches_the_opposite_of_what_pays():
    shown = np.array([[-1.0], [1.0]])
    demos = tutelage.Dataset.from_arrays(shown, np.array([1, 0]), terminated=[1, 1])
    gail = PENALTY | {"penalty_over": "first_observation", "statistics": "none", "absorbing": False}
    gail |= {"done_flag": "ended", "hidden": [128, 128], "activation": "silu"}
    rewards = {"env": {"weight": 0}, "gail": gail | {"learning_rate": 3e-4}}
    env = functools.partial(toys.Bandit, discrete=True)
    run = tutelage.train(toys.brisk("ppo"), env=env, data=demos, rewards=rewards, steps=4000)
    assert [tutelage.load(run).act(obs).item() for obs in shown] == [1, 0]


def test_a_saved_reward_keeps_its_settings_and_rewards_as_numpy_does():
    env = functools.partial(toys.Counter, spaces.Box(-1, 1, (1,)))
    own = {"inputs": "states", "done_flag": "ended", "statistics": "none", "absorbing": False}
    config = toys.brisk("pg", rollout_steps=6) | {"envs": 1, "steps": 12}
    demos = [tutelage.Episode([[7.0], [9.0], [8.0]])]
    first = tutelage.train(config, env=env, data=demos, rewards={"gail": own | PENALTY})
    second = tutelage.train(config, env=env, rewards={"gail": {"from": first}})

    arrays = toys.arrays(first)
    w, b, v, c = (
        arrays[f"rewards.gail.net.{layer}.{name}"]
        for layer in ("body.linear.0", "head")
        for name in ("weight", "bias")
    )
    logit = np.maximum(np.array([[0, 0], [1, 0], [2, 1]]) @ w + b, 0) @ v + c
    expected = -np.log(1 - 1 / (1 + np.exp(-logit))).mean()
    assert second.metrics["gail/reward_mean"] == pytest.approx(expected, abs=1e-5)
    with pytest.raises(tutelage.InputError, match=r"done_flag is ended in .* Leave it out"):
        tutelage.train(config, env=env, rewards={"gail": {"from": first, "done_flag": "none"}})
