import json
import sys
from functools import partial
from types import SimpleNamespace

import agent_toys
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pygame
import pytest
import toys
from gymnasium import spaces
from gymnasium.experimental.functional import FuncEnv
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from success_toys import Errand

import tutelage
from tutelage import Evaluation, RunError
from tutelage.envs.make import EnvSettings
from tutelage.envs.stepper import Stepper
from tutelage.maths.statistics import wilson_interval

FLAGS = ["bool", "numpy", "float", "array", "at the end", "only if true", "both keys"]
NO_FLAGS = ["text", "mapping", "several"]


def evaluated(env, episodes=4, key=None):
    settings = {"env.success_key": key}
    return tutelage.evaluate("random", env=env, episodes=episodes, settings=settings)


def vector(style, mode=AutoresetMode.NEXT_STEP):
    """The first copy has the episodes 0, 1 and so on, and the second 2, 3 and so on."""
    copies = [partial(Errand, style, first) for first in (0, 2)]
    return lambda: SyncVectorEnv(copies, autoreset_mode=mode)


@pytest.mark.parametrize(
    ("successes", "trials", "interval"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (29, 29, (0.8830, 1))],
)
def test_the_interval_solves_wilsons_equation(successes, trials, interval):
    assert wilson_interval(successes, trials) == pytest.approx(interval, abs=5e-5)
    for end in wilson_interval(successes, trials):
        spread = 1.96**2 * end * (1 - end) / trials
        assert (successes / trials - end) ** 2 == pytest.approx(spread, rel=1e-4)


def test_repeated_episodes_count_once():
    found = Evaluation((1, 2, 1), (1, 1, 1), 1, (True, False, True), (1, 2, 1))
    assert (found.success_rate, found.best_reward_mean) == (0.5, 1.5)
    assert found.success_text == "50.0% (95% interval 9.5% to 90.5%, 1 of 2 episodes)"
    bare = Evaluation((1.0,), (1,))
    assert bare.success_rate is bare.success_interval is bare.best_reward_mean is None


@pytest.mark.parametrize("style", FLAGS)
def test_a_flag_at_any_step_makes_a_success(style):
    found = evaluated(partial(Errand, style))
    assert found.successes == (True, False, False, True) and found.success_rate == 0.5
    assert found.best_rewards == (0, 1, 2, 3) and found.best_reward_mean == 1.5


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("style", FLAGS)
def test_a_vector_environment_has_the_flags_of_its_steps_and_not_of_its_resets(style, mode):
    found = evaluated(vector(style, mode), episodes=6)
    assert found.best_rewards == (0, 2, 1, 3, 2, 4)
    assert found.successes == (True, False, False, True, False, False)


@pytest.mark.parametrize("style", NO_FLAGS)
@pytest.mark.parametrize("make", [lambda style: partial(Errand, style), vector])
def test_a_value_that_is_no_flag_is_an_error_only_under_a_named_key(make, style, capfd):
    assert evaluated(make(style)).success_rate is None
    assert capfd.readouterr().err.count("neither true nor false") == 1
    with pytest.raises(RunError, match=r"info\['success'\] is .* must name a flag"):
        evaluated(make(style), key="success")


@pytest.mark.parametrize("env", [partial(Errand, "other key"), vector("other key")])
def test_a_named_key_replaces_the_usual_ones(env, capfd):
    assert evaluated(env, key="solved").success_rate == 0.5
    assert "success_key" not in capfd.readouterr().err
    with pytest.raises(RunError, match=r"info\['distance'\] is 0.5"):
        evaluated(env, key="distance")
    assert evaluated(env, key="sloved").success_rate is None
    said = capfd.readouterr().err
    assert said.count("Warning") == 1 and "the keys 'distance', 'solved', 'success'." in said


class Waiting(agent_toys.Carts):
    """The slowest agent succeeds at the first tick, while it waits for its first outcome."""

    def step(self, actions):
        *rest, infos = super().step(actions)
        return *rest, infos | ({"agent_2": {"success": True}} if self.tick == 1 else {})


def test_an_agent_can_succeed_between_two_decisions():
    assert evaluated(Waiting, episodes=5).successes == (False, False, True, False, False)


class Walk(FuncEnv):
    """Three steps. The second has `value` as its flag if the start was above 0, which the one
    reward also says."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Discrete(2)
    value = True

    def initial(self, rng, params=None):
        return jnp.array([jax.random.uniform(rng, minval=-1), 0])

    def transition(self, state, action, rng, params=None):
        return state.at[1].add(1)

    def observation(self, state, rng, params=None):
        return state

    def reward(self, state, action, next_state, rng, params=None):
        return (state[0] > 0) & (state[1] == 1)

    def terminal(self, state, rng, params=None):
        return state[1] == 3

    def transition_info(self, state, action, next_state, params=None):
        return {"is_success": self.value * self.reward(state, action, next_state, None), "n": 1}


def test_an_environment_in_jax_has_flags_in_its_compiled_loop(here, quick_compiling):
    with Stepper(EnvSettings(Walk)) as stepper:
        assert stepper.is_compiled
    config = toys.small("ppo") | {"steps": 48, "evaluation": {"every": 48}}
    run = tutelage.train(config, env=Walk, quiet=True)
    assert 0 < run.evaluation.success_rate < 1
    assert run.evaluation.successes == tuple(map(bool, run.evaluation.returns))
    lines = [line for line in toys.log(run) if "train/return_mean" in line]
    assert any(line["train/success_rate"] for line in lines)
    assert all(line["train/success_rate"] == line["train/return_mean"] for line in lines)
    halved = type("Halved", (Walk,), {"value": 0.5})
    with pytest.raises(RunError, match=r"is 0\.5, but env\.success_key"):
        evaluated(halved, episodes=10, key="is_success")


def test_the_twin_in_a_pool_has_flags(monkeypatch):
    def make_gymnasium(*_, **__):
        obs, no = np.zeros((2, 4), np.float32), np.zeros(2, bool)
        step = obs, np.ones(2), no, no, {"success": np.array([0.0, 1.0])}
        return SimpleNamespace(reset=lambda: (obs, {}), step=lambda _: step, close=lambda: None)

    stand_in = SimpleNamespace(make_gymnasium=make_gymnasium, __spec__=gymnasium.__spec__)
    monkeypatch.setitem(sys.modules, "envpool", stand_in)
    with Stepper(EnvSettings("CartPole-v1"), 2, pooled=True) as stepper:
        stepper.reset(0)
        assert stepper.step(np.zeros(2, int)).success.tolist() == [0, 1]


def test_the_commands_give_success_only_where_there_is_a_flag(cli):
    errand = "--env", "success_toys:Errand", "--episodes", 4
    text = "50.0% (95% interval 15.0% to 85.0%, 2 of 4 episodes)"
    assert text in cli("evaluate", "random", *errand).out
    assert f"Success: {text}" in cli("record", "--policy", "random", *errand, "--out", "a").out
    found = cli("record", "--policy", "random", *errand, "--out", "b", "--json").json
    assert found["success_rate"] == 0.5
    assert found["success_interval"] == pytest.approx([0.15, 0.85], abs=1e-3)

    plain = "evaluate", "random", *errand, "--set", f"env.kwargs={json.dumps({'style': 'none'})}"
    assert "Success" not in cli(*plain).out
    found = cli(*plain, "--json").json
    assert found["success_rate"] is found["success_interval"] is None
    assert found["best_reward_mean"] == 1.5


def test_a_recording_is_kept_though_its_key_never_appears(here, capfd):
    settings = {"env.success_key": "won"}
    tutelage.record(env=Errand, policy="random", episodes=2, out="demos", settings=settings)
    assert len(tutelage.read("demos")) == 2
    assert capfd.readouterr().err.count("the keys 'is_success'.") == 1


def test_a_discarded_episode_at_the_keyboard_does_not_count(here, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    episode = ["return", *["left"] * 4]
    keys = iter([*episode, *episode, "backspace", *episode, "return"])

    def wait(milliseconds):
        return pygame.event.Event(pygame.KEYDOWN, key=pygame.key.key_code(next(keys)))

    monkeypatch.setattr(pygame.event, "wait", wait)
    found = tutelage.record(env=Errand, policy="keyboard", episodes=2, out="demos", fps=0)
    assert (found.successes, found.best_rewards) == ((True, False), (0, 2))
