"""Learning by playing, on tasks with known answers."""

import functools

import jax
import numpy as np
import pytest
import toys
from gymnasium import spaces
from scipy import stats

import tutelage
from tutelage import InputError
from tutelage.core.batch import Action, Batch
from tutelage.learners.ppo import PPO
from tutelage.learners.sac import SAC
from tutelage.parts.context import UpdateContext
from tutelage.parts.setup import Setup

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("algo", toys.ONLINE)
def test_a_bandit_is_solved_and_with_its_rewards_reversed_is_not(algo):
    def answers(pays):
        env = functools.partial(toys.Bandit, discrete=algo == "dqn", pays=pays)
        policy = tutelage.load(
            tutelage.train(toys.brisk(algo), env=env, steps=4000 if algo == "pg" else 1500)
        )
        return [policy.act([shown]).item() for shown in (-1.0, 1.0)]

    right = [0, 1] if algo == "dqn" else pytest.approx([-0.5, 0.5], abs=0.15)
    assert answers(pays=1) == right
    assert answers(pays=-1) != right


@pytest.mark.parametrize(("ends", "value"), [("terminated", 1), ("truncated", 2)])
@pytest.mark.parametrize(("algo", "critics"), [("dqn", 1), ("ddpg", 2), ("sac", 3)])
def test_q_values_look_past_a_time_limit_but_not_past_the_end(algo, critics, ends, value):
    """Each step pays 1 and γ is ½, so a step is worth 2 if more follow, and 1 if none does."""

    class Once(toys.Bandit):
        def step(self, action):
            return self.shown, 1.0, ends == "terminated", ends == "truncated", {}

    more = {"dqn": {}, "ddpg": {"critics": 2}, "sac": {"critics": 3, "temperature": 1e-6}}[algo]
    config = toys.brisk(algo, discount=0.5, target_rate=0.2, updates_per_step=1, **more)
    policy = tutelage.load(tutelage.train(config, env=lambda: Once(algo == "dqn"), steps=700))
    assert policy.q_values([1.0], policy.act([1.0])) == pytest.approx([value] * critics, abs=0.1)


def test_a_forbidden_action_is_neither_played_nor_counted_on():
    """Action 0 pays 1, and is allowed two times in three. So V = ⅔ / (1 − ½), and
    Q(0) = 1 + V / 2 = 5/3. A target that ignored the mask would give 2."""

    class Endless(toys.Masked):
        def step(self, action):
            obs, reward, done, _, info = super().step(action)
            return obs, reward, False, done, info

    config = toys.brisk("dqn", discount=0.5, n_steps=1, target_rate=0.1, updates_per_step=0.5)
    run = tutelage.train(config, env=Endless, steps=4000)  # It raises on a forbidden action.
    assert tutelage.load(run).q_values([0.0], 0) == pytest.approx([5 / 3], abs=0.08)


def test_ppo_obeys_masks_and_has_no_q_values():
    run = tutelage.train(toys.brisk("ppo"), env=toys.Masked, steps=1000)
    assert tutelage.load(run).act([0.0]) == 0
    with pytest.raises(InputError, match="no Q-values"):
        tutelage.load(run).q_values([0.0], 0)


def test_ppo_scores_the_action_that_it_sampled_and_not_the_clipped_one():
    env = toys.Counter(spaces.Box(-1, 1, (1,)))
    config = toys.brisk("ppo", rollout_steps=65, batch_size=64, epochs=1, learning_rate=1e-12)
    run = tutelage.train(config | {"envs": 1, "log_every": 65}, env=lambda: env, steps=130)
    assert np.abs(env.received).max() == 1
    assert run.updates == 4
    assert [line["policy/kl"] for line in toys.log(run)] == pytest.approx([0, 0], abs=1e-7)


@pytest.mark.parametrize("algo", toys.ONLINE)
def test_any_learner_starts_from_a_clone_without_changing_it(algo):
    env, obs = (
        functools.partial(toys.Bandit, discrete=algo == "dqn"),
        np.linspace(-1, 0.2, 9)[:, None],
    )
    data = tutelage.Dataset.from_arrays(obs, obs[:, 0] > -0.5 if algo == "dqn" else obs)
    clone = tutelage.train(data=data, env=env, steps=100, settings={"learner.hidden": [9]})
    started = tutelage.train(algo=algo, env=env, init=clone, steps=300)
    assert started.updates == 0
    before, after = (
        [policy.act(row).item() for row in obs] for policy in map(tutelage.load, (clone, started))
    )
    assert after == pytest.approx(before, abs=1e-5)
    assert len(set(before)) > 1


def test_a_start_that_does_not_fit_is_refused():
    clone = tutelage.train(data=toys.linear(), steps=1)
    with pytest.raises(InputError, match="does not fit Pendulum"):
        tutelage.train(algo="sac", env="Pendulum-v1", init=clone)
    with pytest.raises(InputError, match=r"learner\.hidden is \[8\].*has \[64, 64\]"):
        tutelage.train(data=toys.linear(), init=clone, settings={"learner.hidden": [8]})


def test_ppo_balances_cartpole():
    """The policy at the end of a fixed budget plays episodes that no part of the run has seen."""
    run = tutelage.train(algo="ppo", env="CartPole-v1", settings={"evaluation.every": 0})
    assert run.env_steps == 100_000
    assert tutelage.evaluate(run, checkpoint="last", episodes=50).return_mean > 475
    assert tutelage.evaluate("random", env="CartPole-v1").return_mean < 50


@pytest.mark.parametrize(
    ("settings", "direction"),
    [({}, -1), ({"target_entropy": 2.0}, 1), ({"learn_temperature": False}, 0)],
    ids=["entropy above its target", "entropy below its target", "fixed temperature"],
)
def test_sacs_losses_and_temperature_match_numpy(settings, direction, monkeypatch):
    """The policy's noise is held fixed, so that NumPy can follow an update number by number.

    The second update is checked. By then the critics have left their targets, which a rate of 0
    holds still. No policy within [−1, 1]² has more entropy than log 4, so a target of 2 is above.
    """
    rng, box = np.random.default_rng(0), spaces.Box(-1, 1, (2,))
    obs, next_obs, noise = rng.normal(size=(3, 8, 2)).astype("f")
    taken, reward = rng.uniform(-1, 1, (8, 2)).astype("f"), rng.normal(size=8).astype("f")
    ended = np.arange(8) < 2
    action = Action(taken, np.zeros((8, 0), np.int32))
    batch = Batch(obs, action, reward=reward, next_obs=next_obs, terminated=ended)
    learner = SAC(
        hidden=(8,), discount=0.9, temperature=0.5, learning_rate=0.05, target_rate=0, **settings
    )
    first = learner.init(Setup(toys.blueprint(box, box), rng))
    monkeypatch.setattr(jax.random, "normal", lambda *_, **__: noise)

    @jax.jit
    def update(state):
        context = UpdateContext(jax.random.key(0), 0, 0.0, 0.0, (), {}, None)
        return learner.update(state, batch, context)

    second, _ = update(first)
    third, metrics = update(second)
    actor, critics = learner.networks(second)

    def sample(seen):
        policy = actor(seen)
        mean, deviation = np.array(policy.location, float), np.exp(np.array(policy.log_std, float))
        raw = mean + deviation * noise
        density = stats.norm(mean, deviation).pdf(raw) / (1 - np.tanh(raw) ** 2)
        return np.tanh(raw), np.log(density).sum(axis=1)

    # Adam's first step is as long as its rate.
    alpha = 0.5 * np.exp(0.05 * direction)
    assert metrics["policy/temperature"] == pytest.approx(alpha, rel=1e-4)

    next_action, next_log_prob = sample(next_obs)
    next_q = np.array(learner.networks(first).critics(next_obs, next_action)).min(axis=0)
    target = reward + 0.9 * ~ended * (next_q - alpha * next_log_prob)
    errors = np.array(critics(obs, taken)) - target
    assert metrics["critic/loss"] == pytest.approx(np.mean(errors**2), rel=1e-4)

    # The actor is judged by the critics as this update has left them.
    action, log_prob = sample(obs)
    q = np.array(learner.networks(third).critics(obs, action)).min(axis=0)
    assert metrics["policy/loss"] == pytest.approx(np.mean(alpha * log_prob - q), rel=1e-4)
    assert metrics["policy/entropy"] == pytest.approx(-log_prob.mean(), rel=1e-4)


def test_sacs_losses_with_masked_branches_match_a_sum_over_all_joint_choices():
    rng, box = np.random.default_rng(0), spaces.Box(-1, 1, (2,))
    obs, next_obs = rng.normal(size=(2, 8, 2)).astype("f")
    taken, reward = rng.integers(2, size=(8, 2)), rng.normal(size=8).astype("f")
    mask, ended = np.ones((8, 5), bool), np.arange(8) < 2
    next_mask = mask.copy()
    next_mask[:, 4] = False
    action = Action(np.zeros((8, 0), "f"), taken)
    batch = Batch(obs, action, mask, reward, next_obs, next_mask, ended)
    learner = SAC(hidden=(8,), discount=0.9, temperature=0.5, learning_rate=0.05)
    state = learner.init(Setup(toys.blueprint(box, spaces.MultiDiscrete([2, 3])), rng))
    context = UpdateContext(jax.random.key(0), 0, 0.0, 0.0, (), {}, None)
    update = jax.jit(lambda state: learner.update(state, batch, context))
    state, _ = update(state)  # The policy is no longer uniform.
    later, metrics = update(state)

    def q(critics, seen, first, second):
        outputs = [h(b(seen)) for b, h in zip(critics.bodies, critics.heads, strict=True)]
        return (
            np.array(outputs)[:, range(8), first] + np.array(outputs)[:, range(8), 3 + second]
        ) / 2

    def soft_value(critics, seen, allowed, choices):
        chances = np.exp(state.actor_state.actor(seen, allowed).log_probs)
        joint = {(a, b): chances[:, 0, a] * chances[:, 1, b] for a in (0, 1) for b in choices}
        expected = sum(p * q(critics, seen, *pair) for pair, p in joint.items())
        entropy = -sum(p * np.log(p) for p in joint.values())
        return expected.min(axis=0) + np.exp(state.log_temperature) * entropy

    target = reward + 0.9 * ~ended * soft_value(state.target_critics, next_obs, next_mask, (0, 1))
    errors = q(state.critic_state.critics, obs, *taken.T) - target
    assert metrics["critic/loss"] == pytest.approx(np.mean(errors**2), rel=1e-4)
    value = soft_value(later.critic_state.critics, obs, mask, (0, 1, 2))
    assert metrics["policy/loss"] == pytest.approx(-value.mean(), rel=1e-4)
    assert metrics["policy/temperature"] < 0.5  # The entropy is above a fifth of log 6.


def test_ppo_clips_each_parts_ratio_by_its_schedule_and_averages_the_gaussian_entropy():
    """Two continuous dimensions and a branch have the ratios 1.5, 1 and 0.5. Half-way through the
    run the clip is 0.3, and the entropy's weight 0.5."""
    actions = spaces.Tuple((spaces.Box(-1, 1, (2,)), spaces.Discrete(2)))
    learner = PPO(
        ratio="each",
        initial_noise=0.25,
        clip=0.4,
        final_clip=0.2,
        entropy_weight=1,
        final_entropy_weight=0,
    )
    state = learner.init(
        Setup(toys.blueprint(spaces.Box(-1, 1), actions), np.random.default_rng(0))
    )
    obs, action = np.zeros((2, 1), "f"), Action(np.zeros((2, 2), "f"), np.zeros((2, 1), int))
    now = [*stats.norm(0, 0.25).logpdf([0, 0]), np.log(0.5)]
    before = np.float32([now - np.log([1.5, 1, 0.5])] * 2)
    batch = Batch(obs, action, log_prob=before, advantage=np.float32([1, -1]))
    context = UpdateContext(jax.random.key(0), 0, 0.0, 0.5, (), {}, None)
    batch = batch._replace(value_target=np.zeros(2, "f"))
    _, metrics = jax.jit(lambda state: learner.update(state, batch, context))(state)
    objective = ((1.3 + 1 + 0.5) - (1.5 + 1 + 0.7)) / 6
    entropy = stats.norm(0, 0.25).entropy() + np.log(2)
    assert metrics["policy/loss"] == pytest.approx(-objective - 0.5 * entropy, rel=1e-5)
    assert metrics["policy/clipped"] == pytest.approx(2 / 3)


def test_sac_swings_the_pendulum_up():
    run = tutelage.train(
        algo="sac", env="Pendulum-v1", steps=8000, settings={"evaluation.every": 1000}
    )
    returns = [line["eval/return_mean"] for line in toys.log(run) if "eval/return_mean" in line]
    assert returns[0] < -900 < -250 < returns[-1]
