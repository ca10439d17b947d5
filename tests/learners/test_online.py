"""Learning by playing, on tasks with known answers."""

import functools

import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage import InputError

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
    run = tutelage.train(algo="ppo", env="CartPole-v1", stop_at_return=475)
    assert run.stopped == "return"
    assert tutelage.evaluate("random", env="CartPole-v1").return_mean < 50


def test_sac_swings_the_pendulum_up():
    run = tutelage.train(
        algo="sac", env="Pendulum-v1", steps=8000, settings={"evaluation.every": 1000}
    )
    returns = [line["eval/return_mean"] for line in toys.log(run) if "eval/return_mean" in line]
    assert returns[0] < -900 < -250 < returns[-1]
