"""An environment that breaks Gymnasium's contract, or exits, is told so in one message."""

import sys
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import tutelage
from tutelage import InputError, RunError

pytestmark = pytest.mark.usefixtures("here")

OBS = np.zeros(2, np.float32)


class Sound(gymnasium.Env):
    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    observation_space, action_space, render_mode = (
        spaces.Box(-1, 1, (2,)),
        spaces.Discrete(2),
        "rgb_array",
    )

    def reset(self, *, seed=None, options=None):
        return OBS, {}

    def step(self, action):
        return OBS, 1.0, True, False, {}


class SoundVector(gymnasium.vector.VectorEnv):
    num_envs = 2
    single_observation_space, single_action_space = Sound.observation_space, Sound.action_space

    def reset(self, *, seed=None, options=None):
        return np.zeros((2, 2)), {}

    def step(self, actions):
        return np.zeros((2, 2)), np.ones(2), np.ones(2, bool), np.zeros(2, bool), {}


def variant(base=Sound, **members):
    return type("Variant", (base,), members)


def giving(result):
    return lambda *_, **__: result


def failure(env, **keywords):
    """The message, and whether the command line would print a traceback."""
    with pytest.raises(RunError) as caught:
        tutelage.evaluate("random", env=env, episodes=3, **keywords)
    return str(caught.value), not isinstance(caught.value.__cause__, InputError | OSError)


class Passing(gymnasium.Wrapper):
    def step(self, action):
        return super().step(action)


SETTINGS = {
    "bare": lambda make: make,
    "wrapped": lambda make: lambda: Passing(gymnasium.wrappers.FlattenObservation(make())),
    "vector": lambda make: lambda: SyncVectorEnv([make] * 2),
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"step": giving((OBS, 1.0, False, {}))}, "gave 4 values, as in the old Gym"),
        ({"step": giving((OBS, 1.0, False))}, "did not give 5 values"),
        ({"step": giving(None)}, "`step` gave None"),
        ({"step": giving((OBS, 1.0, False, False, None))}, "info"),
        ({"step": giving((OBS, None, False, False, {}))}, "reward"),
        ({"step": giving((OBS, np.ones(2), False, False, {}))}, "reward"),
        ({"step": giving((OBS, 1.0, np.ones(2, bool), False, {}))}, "terminated"),
        ({"step": giving((np.zeros(5), 1.0, False, False, {}))}, "observation"),
        ({"step": giving((None, 1.0, False, False, {}))}, "observation"),
        ({"step": gymnasium.Env.step}, "has no `step`"),
        ({"reset": giving(OBS)}, "(observation, info)"),
        ({"reset": giving(np.zeros(3))}, "(observation, info)"),
        ({"reset": giving(None)}, "`reset` gave None"),
        ({"reset": giving((OBS, None))}, "info"),
        ({"reset": giving(("text", {}))}, "observation"),
        ({"reset": lambda self: (OBS, {})}, "keyword"),
    ],
)
def test_a_broken_contract_is_named_without_a_traceback(members, words, setting):
    message, traced = failure(SETTINGS[setting](variant(**members)))
    assert words in message and not traced


def test_a_reset_without_a_seed_is_told_how_to_take_one():
    class Unseeded(Sound):
        def reset(self):
            return OBS, {}

    assert "reset(self, *, seed=None, options=None)" in failure(Unseeded)[0]


@pytest.mark.parametrize(
    ("space", "obs"),
    [
        (spaces.Discrete(3), 7),
        (spaces.Discrete(3), 0.5),
        (toys.IMAGE, np.full(toys.IMAGE.shape, 0.5)),
        (spaces.Dict(a=spaces.Discrete(2)), OBS),
    ],
)
def test_a_first_observation_of_the_wrong_type_is_refused(space, obs):
    message, traced = failure(variant(observation_space=space, reset=giving((obs, {}))))
    assert "at step 0" in message and "observation_space" in message and not traced


FLAGS = np.ones(2, bool)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"step": giving((np.zeros((2, 2)), FLAGS, FLAGS, [{}, {}]))}, "gave 4 values"),
        ({"step": giving((np.zeros((2, 2)), FLAGS, FLAGS, FLAGS, [{}, {}]))}, "list as its info"),
        ({"step": giving((np.zeros((2, 2)), None, FLAGS, FLAGS, {}))}, "None as its reward"),
        ({"step": giving((np.zeros((2, 2)), FLAGS, True, FLAGS, {}))}, "for each of its 2 copies"),
        ({"step": giving((np.zeros((3, 2)), FLAGS, FLAGS, FLAGS, {}))}, "one row for each"),
        ({"reset": giving(np.zeros((2, 2)))}, "did not give an observation and a dict"),
        ({"metadata": {"autoreset_mode": AutoresetMode.SAME_STEP}}, "final_obs"),
    ],
)
def test_so_is_that_of_a_vector_environment(members, words):
    message, traced = failure(variant(SoundVector, **members))
    assert words in message and not traced


def foreign(module, **members):
    """An object of a class of another library's."""
    return type("Theirs", (), {"__module__": module, "step": None, **members})()


@pytest.mark.parametrize("wrappers", [[], ["FlattenObservation"]])
@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: foreign("mine"), "not a gymnasium.Env.*Derive it"),
        (lambda: foreign("gym.core"), "old Gym.*Derive it"),
        (lambda: foreign("pettingzoo.utils.env"), "PettingZoo.*parallel_env"),
        (foreign("pettingzoo.utils.env"), "PettingZoo.*parallel_env"),
        (lambda: foreign("stable_baselines3", step_async=None), "VecEnv.*single one"),
        (foreign("stable_baselines3", step_async=None), "VecEnv.*single one"),
        (lambda: None, "NoneType.*returns a new environment"),
        (lambda: Sound, "the class Sound.*returns a new environment"),
        (gymnasium.Env, "has no observation_space"),
        (variant(observation_space=foreign("gym.spaces.box")), "space of the old Gym"),
        (variant(observation_space=(2,)), "type tuple as its observation_space"),
        (gymnasium.vector.VectorEnv, "has no single_observation_space"),
        (variant(SoundVector, num_envs=None), "has no num_envs"),
    ],
)
def test_what_is_no_environment_is_refused(env, message, wrappers):
    with pytest.raises(InputError, match=message):
        tutelage.train({"env.wrappers": wrappers}, algo="pg", env=env)


def test_a_registered_class_that_is_no_environment_is_told_what_to_derive_from(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Theirs-v0", lambda: foreign("mine"))
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pytest.raises(InputError, match=r"Derive it from gymnasium\.Env"):
        tutelage.evaluate("random", env=spec.id)


def test_the_users_own_error_keeps_its_traceback():
    def step(self, action):
        _, _, _, _, _ = range(4)

    message, traced = failure(variant(step=step))
    assert "ValueError" in message and "old Gym" not in message and traced


@pytest.mark.parametrize(
    ("render", "words", "traced"),
    [
        (gymnasium.Env.render, "has no `render`", False),
        (lambda self, mode: None, "Let it take no arguments", False),
        (giving([[1], [1, 2]]), "(height, width, 3)", False),
        (lambda self: 1 / 0, "ZeroDivisionError", True),
        (lambda self: sys.exit(), "called sys.exit()", True),
    ],
)
def test_a_render_that_fails_is_named(render, words, traced):
    message, found = failure(variant(render=render), video="film.gif")
    assert words in message and found == traced


@pytest.mark.parametrize("frame", [None, np.full((4, 4, 3), "a")])
def test_a_render_must_give_an_image(frame):
    with pytest.raises(InputError, match="gave no image"):
        tutelage.evaluate("random", env=variant(render=giving(frame)), video="film.gif")


@pytest.mark.parametrize("error", [RuntimeError("stuck"), SystemExit(0)])
def test_a_close_that_fails_costs_no_result_and_hides_no_error(error, capsys):
    closed = []

    def close(self):
        closed.append(self)
        raise error

    settings = {"evaluation.envs": 3}
    result = tutelage.evaluate("random", env=variant(close=close), episodes=3, settings=settings)
    # The three copies played alike, so a fourth played again.
    assert result.returns == (1, 1, 1) and len(set(closed)) == len(closed) == 4
    assert "failed to close" in capsys.readouterr().err
    assert "gave None" in failure(variant(close=close, step=giving(None)))[0]
    run = tutelage.train(toys.small("pg"), env=variant(close=close), steps=16)
    assert run.env_steps == 16


@pytest.mark.parametrize("method", ["__init__", "reset", "step"])
def test_an_exit_is_an_error_that_says_where(method):
    env = variant(**{method: lambda *_, **__: sys.exit(0)})
    with pytest.raises(
        InputError if method == "__init__" else RunError,
        match=r"called sys\.exit\(0\) in line \d+ of test_faults\.py",
    ):
        tutelage.evaluate("random", env=env)


def test_a_module_or_a_policy_that_exits_is_an_error(cli, here):
    (here / "leaving.py").write_text("import sys\nsys.exit()")
    result = cli("train", "--algo", "pg", "--env", "leaving:Env")
    assert result.status == 2 and "sys.exit() in line 2 of leaving.py" in result.err
    with pytest.raises(RunError, match=r"The policy .* called sys\.exit\(\)"):
        tutelage.evaluate(lambda obs: sys.exit(), env=Sound)
