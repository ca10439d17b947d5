import functools
import json
import pickle
import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage import InputError, RunError
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.data.table import to_table

pytestmark = pytest.mark.usefixtures("here")


def test_both_checkpoints_act_alike_in_a_new_process():
    run = tutelage.train(data=toys.linear(12, offset=1000), steps=800, out="run")
    actions = [tutelage.load(run, which).act([1000.5, 1000.0]).item() for which in ("last", "best")]
    assert actions == pytest.approx([0.5, 0.5], abs=0.05)
    program = """import tutelage
print([tutelage.load('run', which).act([1000.5, 1000.0]).item() for which in ('last', 'best')])"""
    assert json.loads(subprocess.check_output([sys.executable, "-c", program])) == actions


def test_the_best_checkpoint_has_the_lowest_held_out_loss():
    rng = np.random.default_rng(0)
    noise = [
        tutelage.Episode(rng.normal(size=(10, 8)), rng.integers(2, size=10)) for _ in range(20)
    ]
    run = tutelage.train(data=noise, steps=500)
    tutelage.resume(run, steps=600)
    best = min(toys.log(run), key=lambda line: line["held_out/loss"])["updates"]
    twin = tutelage.train(data=noise, steps=best)
    assert best < 500
    expected = tutelage.compare(twin, noise)["loss"]
    assert tutelage.compare(run, noise, checkpoint="best")["loss"] == expected


def test_a_run_stops_at_a_return_or_on_time():
    tutelage.record(env="CartPole-v1", policy=toys.push_towards_the_pole, episodes=2, out="demos")
    run = tutelage.train(algo="bc", data="demos", env="CartPole-v1", stop_at_return=100)
    assert (run.stopped, run.updates) == ("return", 1000)
    run = tutelage.train(data="demos", steps=10**9, settings={"stop_after_seconds": 0.5})
    assert run.stopped == "time"
    assert toys.arrays(run)["updates"] == run.updates < 10**9


class Cliff(eqx.Module):
    """Turns NaN once training has moved its weight far enough."""

    weight: jax.Array

    def __call__(self, obs):
        return obs * self.weight + jnp.where(jnp.abs(self.weight - 1) > 0.05, jnp.nan, 0)


def test_a_nan_stops_the_run_and_the_checkpoint_is_finite():
    with pytest.raises(RunError, match=r"At update \d+, policy/loss.*became NaN"):
        tutelage.train(data=toys.linear(), trunk=Cliff(jnp.ones(2)), out="run")
    assert all(np.isfinite(array).all() for array in toys.arrays("run").values())


def test_images_stay_bytes():
    frames = {"eye": np.zeros((100, 64, 64, 3), np.uint8)}
    data = tutelage.Dataset.from_arrays(frames, [0, 1] * 50)
    spaces = Layout(data.observation_space, "observation"), ActionCodec(data.action_space)
    assert to_table(data, *spaces, normalized=False, masked=False).obs["eye"].nbytes == 1_228_800


def test_nothing_is_overwritten_unless_forced_and_then_only_our_own(here):
    run = tutelage.train(data=toys.linear(), steps=9, out="run")
    (run.path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        tutelage.train(data=toys.linear(), steps=2, out="run")
    with pytest.raises(InputError, match="No file matches"):
        tutelage.train(data="missing.npz", out="run", force=True)
    assert toys.arrays(run)["updates"] == 9
    tutelage.train(data=toys.linear(), steps=2, out="run", force=True)
    assert (toys.arrays(run)["updates"], len(toys.log(run))) == (2, 2)
    assert (run.path / "notes.txt").read_text() == "mine"


class Marker:
    def __reduce__(self):
        return open, ("marker", "w")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("policy.safetensors", pickle.dumps(Marker()), "is damaged"),
        ("policy.safetensors", b"", "is damaged"),
        ("checkpoint.json", b'{"format": 1, "resu', "is damaged"),
        ("checkpoint.json", b'{"format": 1, "resume": {"best_steps": 1}}', "is damaged"),
        ("checkpoint.json", b'{"format": 99}', "Upgrade Tutelage"),
    ],
)
def test_a_damaged_or_newer_checkpoint_gets_a_message(file, content, message, here):
    run = tutelage.train(data=toys.linear(), steps=1)
    next(run.path.glob(f"checkpoints/*/{file}")).write_bytes(content)
    with pytest.raises(InputError, match=message):
        tutelage.load(run)
    assert not (here / "marker").exists()


def test_a_policy_is_not_played_in_an_environment_of_another_shape():
    run = tutelage.train(data=toys.linear(), steps=1)
    with pytest.raises(InputError, match=r"(?s)policy has.*\(2,\).*Pendulum-v1 has.*\(3,\)"):
        tutelage.evaluate(run, env="Pendulum-v1")
    with pytest.raises(InputError, match="Pass --env"):
        tutelage.evaluate(run)


@pytest.mark.parametrize(
    "reads", [{"data": "run/experience"}, {"init": "run", "data": toys.linear()}]
)
def test_force_never_clears_what_the_new_run_reads(reads):
    env = functools.partial(toys.Sampler, spaces.Box(-1, 1, (2,)), spaces.Box(-2, 2))
    tutelage.train(toys.brisk("pg") | {"record": True}, env=env, steps=10, out="run")
    with pytest.raises(InputError, match="Choose another --out"):
        tutelage.train(reads, steps=1, out="run", force=True)
    assert tutelage.read("run/experience").steps == 10


def test_a_run_is_recorded_and_compared_as_it_was_trained():
    data = tutelage.Dataset.from_arrays(np.zeros((5, 3)), np.full((5, 1), 0.5))
    env = {"id": "Pendulum-v1", "kwargs": {"max_episode_steps": 7}}
    run = tutelage.train(algo="bc", data=data, env=env, action_units="normalized", steps=200)
    assert tutelage.record(env="Pendulum-v1", policy=run, episodes=1, out="demos").lengths == (7,)
    assert tutelage.compare(run, data)["squared_error"] < 1e-3


def test_a_tilde_means_the_home_folder_everywhere(here, monkeypatch):
    monkeypatch.setenv("HOME", str(here / "home"))
    tutelage.record(env="CartPole-v1", policy="random", episodes=1, out="~/demos")
    tutelage.train(data="~/demos", steps=1, out="~/run")
    tutelage.resume("~/run", steps=2)
    assert tutelage.evaluate("~/run", env="CartPole-v1", episodes=1).episodes == 1
    assert [path.name for path in here.iterdir()] == ["home"]
