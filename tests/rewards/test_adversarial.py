"""GAIL, VAIL and AIRL in whole runs, on tasks with known answers."""

import functools

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage

pytestmark = pytest.mark.usefixtures("here")

SHOWN = np.array([[-1.0], [1.0]])


def bandit_demos(discrete=False):
    """The opposite of what the Bandit pays for."""
    actions = np.array([1, 0]) if discrete else -SHOWN / 2
    return tutelage.Dataset.from_arrays(SHOWN, actions, terminated=[1, 1], next_observations=SHOWN)


def imitating(algo, reward="gail", **settings):
    rewards = {"env": {"weight": 0}, reward: {"learning_rate": 0.003, **settings}}
    gentle = {
        "learning_rate": 0.001,
        "critic_learning_rate": 0.01,
        "actor_hold": 200,
        "discount": 0.5,
    }
    return toys.brisk(algo, **gentle if algo in ("ddpg", "td3", "sac") else {}) | {
        "rewards": rewards
    }


def answers(run):
    policy = tutelage.load(run)
    return [policy.act(shown).item() for shown in SHOWN]


@pytest.mark.parametrize(
    ("algo", "reward"),
    [*((algo, "gail") for algo in toys.ONLINE), ("td3", "vail"), ("ppo", "vail")],
)
def test_the_discriminator_alone_teaches_every_learner(algo, reward):
    """Nothing clones, and the environment's own reward is for the opposite."""
    discrete = algo in ("dqn", "pg")
    env = functools.partial(toys.Bandit, discrete=discrete)
    run = tutelage.train(imitating(algo, reward), data=bandit_demos(discrete), env=env, steps=2000)
    assert answers(run) == ([1, 0] if discrete else pytest.approx([0.5, -0.5], abs=0.3))
    assert "cloning/loss" not in run.metrics
    logged = {name.partition("/")[2] for name in run.metrics if name.startswith(reward)}
    assert logged >= {"expert_estimate", "policy_estimate", "accuracy", "penalty", "reward_mean"}


def test_the_environments_reward_wins_when_it_outweighs_the_discriminators():
    config = imitating("dqn", weight=0.01)
    config["rewards"]["env"]["weight"] = 1
    run = tutelage.train(config, data=bandit_demos(True), env=lambda: toys.Bandit(True), steps=1000)
    assert answers(run) == [0, 1]


class Waiting(gymnasium.Env):
    """Shows the step's number. Action 1 ends the episode, and nothing is ever paid."""

    observation_space = spaces.Box(0, 50, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, "f"), {}

    def step(self, action):
        self.steps += 1
        return np.full(1, self.steps, "f"), 0.0, action == 1, self.steps == 50, {}


def length_after(stops_at, **settings):
    """From the discriminator alone: a clone would pass whatever the reward did."""
    tutelage.record(
        env=Waiting, policy=lambda obs: int(obs[0] == stops_at), episodes=2, out="d", force=True
    )
    alone = {"stages": [], "losses.cloning.weight": 0, "evaluation.every": 0}
    run = tutelage.train(
        algo="gail", data="d", env=Waiting, steps=30_000, settings=alone | settings
    )
    return tutelage.evaluate(run, env=Waiting, episodes=1).lengths[0]


def test_the_default_pays_neither_for_staying_alive_nor_for_ending_early():
    assert 2 < length_after(stops_at=3) < 6
    assert length_after(stops_at=None) > 45


def test_without_the_absorbing_state_the_sign_of_the_reward_decides():
    without = {"rewards.gail.absorbing": False}
    assert length_after(stops_at=3, **without) > 6


def test_a_discriminator_that_has_won_for_good_is_warned_of():
    """No policy can show what these demonstrations do."""
    unreachable = tutelage.Dataset.from_arrays(SHOWN + 9, -SHOWN / 2, terminated=[1, 1])
    run = tutelage.train(imitating("td3"), data=unreachable, env=toys.Bandit, steps=1000)
    *_, warning = run.warnings
    assert "almost perfectly" in warning and "rewards.gail.learning_rate" in warning
    fair = tutelage.train(imitating("td3"), data=bandit_demos(), env=toys.Bandit, steps=1000)
    assert fair.warnings == ()


def test_vail_raises_beta_to_hold_its_kl_and_never_takes_it_below_zero():
    def lines(target):
        config = imitating("td3", "vail", kl_target=target, beta_step=0.02, gradient_penalty=0)
        unreachable = tutelage.Dataset.from_arrays(SHOWN + 3, -SHOWN / 2, terminated=[1, 1])
        run = tutelage.train(config, data=unreachable, env=toys.Bandit, steps=2000)
        return [line for line in toys.log(run) if "vail/kl" in line]

    tight, loose = lines(0.1), lines(1e6)
    assert tight[-1]["vail/kl"] == pytest.approx(0.1, abs=0.03)
    assert tight[-1]["vail/beta"] > 0
    assert loose[-1]["vail/kl"] > 1
    assert {line["vail/beta"] for line in loose} == {0}


class Slide(gymnasium.Env):
    """The action is the next place, for four steps. Nothing is paid."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.uniform(-1, 1, 1).astype("f"), {}

    def step(self, action):
        self.steps += 1
        return action.copy(), 0.0, False, self.steps == 4, {}


def slide_demos(place):
    tutelage.record(env=Slide, policy=lambda _: [place], episodes=20, out=f"to{place}")
    return tutelage.read(f"to{place}")


@pytest.mark.parametrize(("inputs", "place"), [("states", 0.6), (None, -0.6)])
def test_states_alone_are_imitated(inputs, place):
    np.savez("states.npz", observations=np.full((9, 1), place) + np.linspace(-0.3, 0.3, 9)[:, None])
    config = imitating("td3", inputs=inputs)
    run = tutelage.train(config, data="states.npz", env=Slide, steps=2500)
    assert tutelage.load(run).act([place]).item() == pytest.approx(place, abs=0.25)
    assert f"inputs: {inputs or 'pairs'}" in (run.path / "config.yaml").read_text()


def test_airls_saved_reward_teaches_a_fresh_policy_and_learns_no_more():
    config = imitating("sac", "airl", inputs="actions")
    first = tutelage.train(config, data=slide_demos(0.5), env=Slide, steps=2000)
    rewards = {"env": {"weight": 0}, "airl": {"from": first}}
    second = tutelage.train(toys.brisk("td3"), env=Slide, rewards=rewards, steps=1500, seed=1)
    assert answers(second) == pytest.approx([0.5, 0.5], abs=0.25)
    for change in ({"rewards.airl.from": "other"}, {"rewards.airl.activation": "tanh"}):
        with pytest.raises(tutelage.InputError, match="cannot change"):
            tutelage.resume(second, steps=1600, settings=change)
    first.path.rename("elsewhere")
    before, after = (
        toys.arrays("elsewhere"),
        toys.arrays(tutelage.resume(second, steps=1600, settings={"env": Slide})),
    )
    kept = [key for key in before if key.startswith("rewards.")]
    assert kept and all(np.array_equal(before[key], after[key]) for key in kept)


def test_a_resume_restores_the_discriminator_and_carries_schedules_on():
    config = imitating("ppo") | {"envs": 2, "log_every": 16, "data": bandit_demos()}
    config["losses"] = {"cloning": {"mode": "separate", "learning_rate": 1e-3, "fade_steps": 160}}
    run = tutelage.train(config, env="toys:Bandit-v0", steps=80)
    before = toys.arrays(run)
    after = toys.arrays(tutelage.resume(run, steps=81))
    assert before["rewards.gail.moments.count"] == 50
    assert all(np.array_equal(before[key], after[key]) for key in before if "rewards" in key)
    lines = toys.log(tutelage.resume(run, steps=200))
    rates = [line["cloning/learning_rate"] for line in lines if "cloning/learning_rate" in line]
    assert rates[:6] == pytest.approx([1e-3, 9e-4, 8e-4, 7e-4, 6e-4, 5e-4], abs=1e-5)
    assert min(rates) == rates[-1] == 0
