"""The spaces, columns, critics and state that a side loss is given."""

from dataclasses import dataclass

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage import InputError

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")

RAW = {"statistics": "none"}


def stairs(rewards=True, final=True):
    """Each observation is 1 above the one before, and is also its step's reward."""
    obs = np.arange(9.0)[:, None]
    seen, paid = obs if final else obs[:-1], obs[:-1, 0] if rewards else None
    return tutelage.Dataset([tutelage.Episode(seen, np.cos(obs[:-1]), paid, truncated=True)] * 12)


def cloned(loss, data=None, steps=5, **more):
    config = {"algo": "bc", "data": data or stairs(), "steps": steps, **RAW, **more}
    return tutelage.train(config, losses={"mine": loss})


class Last:
    def init(self, observation_space, feature_width, key, *, action_space):
        return jnp.full((), action_space.shape[0] + 10.0 * observation_space.shape[0])

    def __call__(self, given):
        return 0 * given.loss, {"params": given.params}


class Second(Last):
    def init(self, space, action_space, width, key):
        return super().init(space, width, key, action_space=action_space)


@pytest.mark.parametrize("loss", [Last, Second])
def test_init_gets_the_action_space_wherever_it_names_it(loss):
    assert cloned(loss, toys.linear(), steps=1).metrics["mine/params"] == 21


@pytest.mark.parametrize(("final", "window"), [(True, 1), (False, 1), (False, 2)])
def test_cloning_gives_the_next_observation_and_its_features(final, window):
    def loss(given):
        batch = given.batch
        moved = jnp.abs(given.next_features - given.features).max(axis=1)
        error = jnp.abs(batch.next_obs - batch.obs - 1).max()
        return 0 * given.loss, {"error": error, "moved": moved.min()}

    run = cloned(loss, stairs(final=final), policy={"window": window})
    assert run.metrics["mine/error"] == 0
    assert run.metrics["mine/moved"] > 0
    assert "held_out/loss" in run.metrics
    assert tutelage.resume(
        run, steps=6, settings={"data": stairs(final=final), "losses.mine": loss}
    )


def test_a_loss_that_reads_no_more_costs_no_step():
    def loss(given):
        return 0 * given.loss, {"last": given.batch.obs.max()}

    assert cloned(loss, stairs(final=False)).metrics["mine/last"] == 7


def test_demonstrations_have_rewards_if_the_data_has_them():
    def loss(given):
        demos = given.demos
        return 0 * given.loss, {"error": jnp.abs(demos.reward + 1 - demos.next_obs[:, 0]).max()}

    def env():
        return toys.Sampler(spaces.Box(-9, 9, (1,)), spaces.Box(-1, 1, (1,)))

    run = tutelage.train(toys.small("pg") | RAW, env=env, data=stairs(), losses={"mine": loss})
    assert run.metrics["mine/error"] == 0
    with pytest.raises(InputError, match="A column that the data lacks, such as `reward`"):
        cloned(loss, stairs(rewards=False))


@pytest.mark.parametrize(("algo", "weight"), [("td3", None), ("pg", None), ("td3", 0.001)])
def test_demonstrated_rewards_have_the_scale_of_collected_ones(algo, weight):
    def loss(given):
        return 0 * given.loss, {
            "own": given.batch.reward.mean(),
            "shown": given.demos.reward.mean(),
        }

    env = gymnasium.wrappers.TransformReward(toys.Counter(spaces.Box(-1, 1)), lambda r: 1000 * r)
    demos = [tutelage.Episode(np.ones((4, 1)), np.zeros((3, 1)), [1000.0] * 3, terminated=True)]
    config = toys.small(algo) | {"envs": 1} | ({"rewards.env.weight": weight} if weight else {})
    run = tutelage.train(config, env=lambda: env, data=demos, losses={"mine": loss})
    assert [run.metrics["mine/own"], run.metrics["mine/shown"]] == pytest.approx([1, 1])


def test_cloning_keeps_its_own_data_whole_and_a_loss_may_draw_a_constant():
    def loss(given):
        return (given.next_features @ np.random.normal(size=64)).mean()  # noqa: NPY002

    single = [tutelage.Episode([[0.0]], [[0.5]])]
    losses = {"stage": loss, "cloning": {"data": single}}
    assert "stage/loss" in tutelage.train(algo="bc", data=stairs(), losses=losses, steps=1).metrics


@pytest.mark.parametrize(
    ("algo", "discrete"), [("td3", False), ("sac", True), ("dqn", True), ("ppo", True)]
)
def test_a_loss_sees_the_critics(algo, discrete):
    def loss(given):
        batch = given.batch
        values = given.critics(batch.obs, None if algo == "ppo" else batch.action)
        target = batch.value_target if algo == "ppo" else batch.reward  # Episodes have one step.
        return 0 * given.loss, {"error": jnp.abs(values - target[None]).mean()}

    config = toys.brisk(algo) | {"steps": 6000 if algo == "ppo" else 1500, "rewards.env.weight": 1}
    run = tutelage.train(config, env=lambda: toys.Bandit(discrete), losses={"mine": loss})
    errors = [line["mine/error"] for line in toys.log(run) if "mine/error" in line]
    assert errors[-1] < min(0.15, errors[0] / 2)


def test_a_gradient_passes_through_the_critics_to_the_action():
    class Ascent:
        replaces_loss = True

        def __call__(self, given):
            return -given.critics(given.batch.obs, given.actor(given.batch.obs).mode()).mean()

    tutelage.record(env="Bandit-v0", policy="random", episodes=300, out="log")
    run = tutelage.train(algo="iql", data="log", steps=500, losses={"mine": Ascent})
    assert tutelage.load(run).batch.act([[-1], [1]]).ravel() == pytest.approx([-0.5, 0.5], abs=0.15)
    with pytest.raises(InputError, match="this learner provides none"):
        cloned(Ascent)


@dataclass(frozen=True)
class Counting:
    width: int = 1

    def init(self, observation_space, feature_width, key):
        return {"level": jnp.zeros(self.width)}

    def init_state(self, params):
        return {"calls": jnp.zeros((), int), "first": params["level"] + 7, "name": "kept"}

    def __call__(self, given):
        value = ((given.params["level"] - 1) ** 2).sum() + given.state["first"].sum()
        return value, {}, given.state | {"calls": given.state["calls"] + 1}


@pytest.mark.parametrize(("algo", "mode"), [("bc", "joint"), ("pg", "separate")])
def test_a_state_is_not_trained_but_is_resumed_and_loaded(algo, mode):
    losses = {"mine": {"name": Counting, "width": 3, "mode": mode}}
    task = {"data": toys.linear()} if algo == "bc" else {"env": "Bandit-v0"}
    run = tutelage.train(toys.small(algo) | task, losses=losses)
    run = tutelage.resume(run, steps=48, settings=task)
    params, state = tutelage.load_loss(run, "mine", Counting)
    assert (state["calls"], state["name"]) == (run.updates, "kept")
    assert state["first"].tolist() == [7, 7, 7]
    assert params["level"].shape == (3,)
    assert params["level"].min() > 0
    with pytest.raises(InputError, match=r"has no loss 'mind'\. Did you mean 'mine'"):
        tutelage.load_loss(run, "mind", Counting)
    with pytest.raises(InputError, match=r"is \(3,\) there and \(2,\) here"):
        tutelage.load_loss(run, "mine", Counting(2))


def test_a_state_that_changes_its_form_is_refused(here):
    class Growing(Counting):
        def __call__(self, given):
            return given.loss, {}, given.state | {"first": given.batch.obs}

    with pytest.raises(InputError, match=r"state\['first'\] was float32 of shape \(1,\)"):
        cloned(Growing)
    assert not any(here.iterdir())
