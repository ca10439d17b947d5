"""The driver that plays: what it stores, repeats, resumes and records."""

import functools

import gymnasium
import jax
import numpy as np
import pytest
import toys
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from scipy import stats

import tutelage
from tutelage import RunError
from tutelage.buffers.replay import Replay
from tutelage.collect.local import blank_rows

pytestmark = pytest.mark.usefixtures("here")


def counters(mode):
    def make():
        return gymnasium.wrappers.TransformObservation(toys.Counter(), np.copy, None)

    return make if mode is None else lambda: SyncVectorEnv([make] * 2, autoreset_mode=mode)


@pytest.mark.parametrize(("steps", "rows"), [(2, 2), (9, 5)])
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_replay_holds_real_steps_with_their_own_next_observations(mode, steps, rows):
    run = tutelage.train(
        toys.brisk("dqn", buffer_size=5) | {"envs": 2}, env=counters(mode), steps=steps
    )
    state = toys.arrays(run)
    obs = state["replay.rows.obs"].ravel()
    assert (len(obs), run.env_steps) == (rows, steps)
    assert state["replay.rows.next_obs"].ravel().tolist() == (obs + 1).tolist()
    assert state["replay.rows.terminated"].tolist() == (obs == 2).tolist()


@pytest.mark.parametrize("mode", [None, AutoresetMode.NEXT_STEP])
def test_rollouts_hold_no_resets(mode):
    def watch(given):
        return 0.0, {
            "gap": abs(given.batch.next_obs - given.batch.obs - 1),
            "reward": given.batch.reward,
        }

    config = toys.brisk("pg") | {"statistics": "none", "envs": 2, "log_every": 64}
    metrics = tutelage.train(config, env=counters(mode), losses={"watch": watch}, steps=64).metrics
    assert [
        metrics[name]
        for name in ("watch/gap", "watch/reward", "train/return_mean", "train/length_mean")
    ] == [0, 1, 3, 3]


def test_replay_keeps_images_as_bytes():
    frames = spaces.Dict(eye=spaces.Box(0, 255, (64, 64, 3), np.uint8))
    blueprint = toys.blueprint(frames, spaces.Discrete(2))
    replay = Replay(blank_rows(blueprint, 1), 10_000, blueprint.step)
    assert 120e6 < sum(column.nbytes for column in jax.tree.leaves(replay.table)) < 260e6


def test_a_resume_keeps_replay_and_does_not_warm_up_again():
    config = toys.brisk("sac") | {"envs": 1, "record": True}
    run = tutelage.train(config, env="Pendulum-v1", steps=500)
    before = toys.arrays(run)
    run = tutelage.resume(run, steps=501)
    after = toys.arrays(run)
    assert (run.env_steps, run.updates) == (501, 401)
    assert np.array_equal(after["replay.rows.obs"][:500], before["replay.rows.obs"])
    assert after["learner.temperature_moments.count"] == 401
    experience = tutelage.read(run.path / "experience")
    uniform = np.isclose(np.concatenate([e.log_probs for e in experience]), np.log(1 / 4))
    assert uniform.tolist() == [True] * 100 + [False] * 401


@pytest.mark.parametrize("algo", ["ppo", "td3"])
def test_a_seed_repeats_whether_or_not_the_run_is_evaluated(algo):
    train = functools.partial(tutelage.train, toys.brisk(algo), env="Pendulum-v1", steps=400)
    never, often = (
        train(),
        train(settings={"evaluation": {"every": 100, "episodes": 1}, "log_every": 7}),
    )
    assert toys.same_arrays(never, often) and toys.same_arrays(never, often, "policy")
    assert not toys.same_arrays(never, train(seed=1))
    assert toys.same_arrays(never, tutelage.train(never.path / "config.yaml"))


def test_every_environment_starts_somewhere_else():
    runs = [
        tutelage.train(toys.brisk("sac"), env="Pendulum-v1", steps=4, seed=seed) for seed in (0, 1)
    ]
    assert len({tuple(row) for run in runs for row in toys.arrays(run)["replay.rows.obs"]}) == 8


def test_statistics_follow_what_was_played():
    state = toys.arrays(
        tutelage.train(toys.brisk("pg", rollout_steps=6), env=toys.Counter, steps=96), "policy"
    )
    found = [state[f"statistics.moments.0.{name}"].item() for name in ("seen", "mean", "variance")]
    assert found == pytest.approx([96, 1, 2 / 3])


def test_nothing_is_compiled_again_as_episodes_of_any_length_fill_replay():
    traces = []

    def count(given):
        traces.append(1)
        return 0.0

    def traces_in(steps):
        traces.clear()
        config = toys.brisk("dqn", buffer_size=200, updates_per_step=0.3)
        run = tutelage.train(config, env="CartPole-v1", losses={"count": count}, steps=steps)
        assert len(toys.arrays(run)["replay.rows.obs"]) == 200
        return len(traces)

    assert traces_in(3000) == traces_in(200) == 2  # One rehearsal, and one to compile.


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_nan_from_the_environment_is_named_and_the_checkpoint_is_finite(algo):
    env = {"id": "toys:Counter-v0", "kwargs": {"nan_at": 50}}
    with pytest.raises(RunError, match=r"Counter-v0 failed at step 50.*observation.*nan.*is sound"):
        tutelage.train(toys.brisk(algo), env=env, out="run")
    assert all(np.isfinite(array).all() for array in toys.arrays("run").values())
    assert tutelage.resume("run", steps=800, settings={"env.kwargs.nan_at": None}).env_steps == 800


def test_all_experience_is_recorded_with_its_log_probabilities_and_can_be_cloned():
    env = functools.partial(toys.Counter, spaces.Box(10, 30, (1,)))
    config = toys.brisk("td3", warmup_steps=0, learning_rate=1e-12) | {
        "record": True,
        "statistics": "none",
    }
    run = tutelage.train(config, env=env, explore={"sigma": 0.1}, steps=50)
    experience, policy = tutelage.read(run.path / "experience"), tutelage.load(run)
    assert experience.steps == 50
    assert [e.terminated for e in experience].count(True) == 16
    for episode in experience:
        means = np.array([policy.act(obs) for obs in episode.observations[:-1]])
        expected = stats.norm(means, 1.0).logpdf(episode.actions).ravel()  # σ is 0.1 × 10.
        np.testing.assert_allclose(episode.log_probs, expected, atol=1e-3)
    assert tutelage.train(data=run.path / "experience", steps=2).warnings == ()
