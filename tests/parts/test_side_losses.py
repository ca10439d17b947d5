import functools
from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from scipy import special

import tutelage
from tutelage import InputError, RunError
from tutelage.system import display

pytestmark = pytest.mark.usefixtures("here")

UNPAID = {"id": "toys:Bandit-v0", "kwargs": {"pays": 0.0}}


def always(action):
    return tutelage.Dataset.from_arrays(np.array([[-1.0], [1.0]]), np.array([action] * 2))


@pytest.mark.parametrize(
    ("algo", "mode"),
    [(algo, "joint") for algo in toys.ONLINE] + [("ppo", "separate"), ("td3", "separate")],
)
def test_cloning_teaches_every_learner_where_nothing_pays(algo, mode):
    action = 1 if algo == "dqn" else [0.5]
    env = functools.partial(toys.Bandit, discrete=algo == "dqn", pays=0.0)
    losses = {"cloning": {"mode": mode} | ({} if mode == "joint" else {"learning_rate": 0.03})}
    config = toys.brisk(algo, learning_rate=0.01 if mode == "joint" else 0.001)
    run = tutelage.train(
        config, env=env, data=always(action), losses=losses, steps=3000 if algo == "pg" else 800
    )
    assert np.ravel([tutelage.load(run).act([x]) for x in (-1.0, 1.0)]) == pytest.approx(
        np.ravel([action] * 2), abs=0.1
    )
    assert {"cloning/loss", "critic/loss" if algo == "dqn" else "policy/loss"} <= run.metrics.keys()


@pytest.mark.parametrize("algo", ["ppo", "td3"])
def test_a_weight_of_zero_is_plain_learning(algo):
    train = functools.partial(tutelage.train, toys.brisk(algo), env="toys:Bandit-v0", steps=200)
    plain, weightless = train(), train(data=always([0.5]), losses={"cloning": {"weight": 0}})
    for name, array in toys.arrays(plain, "policy").items():
        np.testing.assert_allclose(toys.arrays(weightless, "policy")[name], array, atol=1e-5)


def test_data_is_never_ignored(capsys):
    run = tutelage.train(
        toys.brisk("pg"),
        env=UNPAID,
        data=always([0.5]),
        losses={"idle": lambda given: 0.0},
        steps=64,
    )
    assert "is used in a cloning loss" in capsys.readouterr().err
    assert "weight: 10.0" in (run.path / "config.yaml").read_text()
    assert "cloning/loss" in run.metrics


def test_a_separate_rate_falls_to_zero_once_across_a_resume():
    losses = {"cloning": {"mode": "separate", "learning_rate": 1e-3, "fade_steps": 256}}
    config = toys.brisk("pg") | {"log_every": 64}
    run = tutelage.train(config, env=UNPAID, data=always([0.5]), losses=losses, steps=128)
    tutelage.resume(run, steps=320)
    rates = [line["cloning/learning_rate"] for line in toys.log(run)]
    assert rates == pytest.approx([1e-3, 7.5e-4, 5e-4, 2.5e-4, 0])


@pytest.mark.parametrize("replaces", [False, True])
def test_a_loss_sees_the_learners_own_and_may_replace_it(replaces):
    def spite(given):
        return -0.5 * given.loss, {"rows": len(given.batch.obs)}

    spite.replaces_loss = replaces
    metrics = tutelage.train(data=toys.linear(), losses={"spite": spite}, steps=100).metrics
    assert metrics["spite/loss"] == pytest.approx(-0.5 * metrics["policy/loss"])
    assert metrics["spite/rows"] == 128
    assert metrics["policy/loss"] > 1 if replaces else metrics["policy/loss"] < 0.1


@dataclass(frozen=True)
class Decoder:
    width: int = 4

    def init(self, observation_space, features, key):
        return eqx.nn.MLP(features, observation_space.shape[0], self.width, 1, key=key)

    def __call__(self, given):
        return jnp.mean((jax.vmap(given.params)(given.features) - given.batch.obs) ** 2)


def test_a_loss_owns_parameters_that_train_resume_and_show(monkeypatch, capsys):
    monkeypatch.setattr(display, "LINE_SECONDS", 0)
    tutelage.register("loss", "decoder", Decoder)
    config = {"data": toys.linear(), "trunk": "toys:Trunk", "losses": {"decoder": {"width": 6}}}
    whole, halves = tutelage.train(config, steps=400), tutelage.train(config, steps=200)
    tutelage.resume(halves, steps=400)
    assert toys.same_arrays(whole, halves)
    assert toys.arrays(whole)["learner.learning.owned.decoder.arrays.layers.0.weight"].shape == (
        6,
        8,
    )
    assert whole.metrics["decoder/loss"] < 0.05 < 0.5 < toys.log(whole)[0]["decoder/loss"]
    assert "decoder/loss" in capsys.readouterr().err


def test_a_loss_may_have_a_source_of_its_own():
    losses = {
        "other": {
            "name": "cloning",
            "data": {"source": "toys:constant", "options": {"value": -0.5}},
        }
    }
    run = tutelage.train(toys.brisk("ppo"), env=UNPAID, data=always([0.5]), losses=losses, steps=64)
    run = tutelage.resume(run, steps=128)
    assert run.metrics["other/loss"] > 0.01 < run.metrics["cloning/loss"]
    assert tutelage.load(run).act([1.0]) == pytest.approx(0, abs=0.45)


def test_a_nan_in_a_loss_is_named_and_the_checkpoint_is_finite():
    with pytest.raises(RunError, match=r"At update \d+, sour/loss became NaN"):
        losses = {"sour": lambda given: jnp.log(-1 - given.loss**2)}
        tutelage.train(toys.brisk("td3"), env=UNPAID, losses=losses, out="run")
    assert all(np.isfinite(array).all() for array in toys.arrays("run").values())


@pytest.mark.parametrize(
    ("losses", "message"),
    [
        ({"cloning": {}}, "needs demonstrations"),
        ({"cloning": 0}, "is a section"),
        ({"cloning": {"learning_rate": 1}}, "mode=separate"),
        ({"clonig": {}}, "Did you mean 'cloning'"),
        ({"cloning": {"wieght": 1}}, "Did you mean 'weight'"),
        ({"mine": lambda given: given.batch.reward}, r"shape \(32,\); take a mean"),
        ({"mine": lambda given: given.featurs}, r"test_side_losses.py:\d+.*featurs"),
        ({"mine": {"name": lambda given: 0.0, "data": toys.linear()}}, "does not fit"),
        ({"mine": {"name": lambda given: 0.0, "data": always([0.5])}}, "never reads"),
        ({"policy": lambda given: 0.0}, "cannot name a loss"),
    ],
)
def test_a_loss_that_cannot_work_is_refused_before_anything_is_written(losses, message, here):
    with pytest.raises(InputError, match=message):
        tutelage.train(toys.brisk("pg"), env=UNPAID, losses=losses)
    assert not any(here.iterdir())


class Ramp(toys.Counter):
    """Episodes of three steps, which pay 100, 200 and 300."""

    def step(self, action):
        obs, _, terminated, truncated, info = super().step(action)
        return obs, 100.0 * obs[0], terminated, truncated, info


@pytest.mark.parametrize("ends", ["terminated", "truncated"])
def test_pgs_raw_returns_with_ten_times_cloning_match_numpy(ends):
    """One update of a linear policy on eight steps, at a rate that leaves its weights as they were.
    Adam's first moment is then a tenth of the joint loss's gradient."""
    env = Ramp(ends=ends)
    learner = {"returns": "raw", "rollout_steps": 8, "batch_size": 8, "discount": 0.5}
    config = {"algo": "pg", "envs": 1, "statistics": "none", "evaluation": {"every": 0}}
    run = tutelage.train(
        config | {"learner": learner | {"hidden": [], "learning_rate": 1e-20}},
        env=lambda: env,
        data=[tutelage.Episode([[2.0], [3]], [1])],
        losses={"cloning": {"weight": 10}},
        steps=8,
    )
    assert run.updates == 1
    state = toys.arrays(run)
    weight, bias = (state[f"learner.actor.head.{name}"].ravel() for name in ("weight", "bias"))

    def cross_entropy(obs, actions, factors):
        """mean(−factor × log π(a|s)), and its gradient in the weights and the biases."""
        chances = special.softmax(np.outer(obs, weight) + bias, axis=1)
        slopes = factors[:, None] * (chances - np.eye(2)[actions]) / len(obs)
        loss = -np.mean(factors * np.log(chances[range(len(obs)), actions]))
        return loss, np.concatenate([obs @ slopes, slopes.sum(axis=0)])

    # 100 + 200 / 2 + 300 / 4, and so on. Nothing is added for the step that the rollout cuts off.
    returns = np.array([275, 350, 300, 275, 350, 300, 200, 200])
    policy_loss, policy_gradient = cross_entropy(np.arange(8) % 3, env.received[:8], returns)
    imitation_loss, imitation_gradient = cross_entropy(np.array([2]), [1], np.ones(1))
    assert run.metrics["policy/loss"] == pytest.approx(policy_loss, rel=1e-5)
    assert run.metrics["cloning/loss"] == pytest.approx(imitation_loss, rel=1e-5)
    gradient = 10 * state["learner.moments.mu"]
    assert gradient == pytest.approx(policy_gradient + 10 * imitation_gradient, rel=1e-4)
