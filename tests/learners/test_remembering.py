"""Policies that remember, and agents that come and go, on tasks with known answers."""

import runpy
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest
import toys

import tutelage

pytestmark = pytest.mark.usefixtures("here")

EXAMPLES = Path(__file__).parents[2] / "examples"
CUE = runpy.run_path(str(EXAMPLES / "cue.py"))


@pytest.fixture
def forks(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return runpy.run_path(str(EXAMPLES / "forks.py"))


def earned(env, policy, episodes=20, **settings):
    run = tutelage.train({"policy": policy, "evaluation.every": 0} | settings, env=env, quiet=True)
    return tutelage.evaluate(run, env=env, episodes=episodes).return_mean


@pytest.mark.parametrize(("algo", "steps"), [("bc", 300), ("ppo", 15_000)])
def test_a_cue_is_remembered_for_twenty_steps(algo, steps):
    data = CUE["cue_demonstrations"]() if algo == "bc" else None
    settings = {"algo": algo, "steps": steps, "data": data, "episodes": 200}
    assert earned(CUE["Cue"], {"memory": "gru"}, **settings) >= 0.95
    assert earned(CUE["Cue"], {}, **settings) < 0.65


def test_sac_remembers_the_cue_with_critics_that_have_their_own_memory():
    settings = {"algo": "sac", "steps": 12_000, "episodes": 200}
    settings["learner"] = {"batch_size": 192, "updates_per_step": 0.25}
    memory = {"memory": "gru", "memory_size": 16, "sequence_length": 24}
    assert earned(CUE["Cue"], memory, **settings) >= 0.95
    assert earned(CUE["Cue"], {}, **settings) < 0.65


def test_dagger_learns_the_cue_from_an_expert_that_remembers():
    shown, short = CUE["cue_demonstrations"](), {"memory": "lstm", "memory_size": 16}
    expert = tutelage.train({"policy": short}, algo="bc", data=shown, steps=300, quiet=True)
    short["sequence_length"] = 24
    assert earned(CUE["Cue"], short, 200, expert=expert, steps=3000) >= 0.95


def test_ppo_balances_a_pole_whose_speeds_are_hidden(forks):
    env, settings = forks["without_speeds"], {"algo": "ppo", "steps": 100_000}
    assert earned(env, {"memory": "gru"}, **settings) >= 450
    assert earned(env, {"window": 2}, **settings) >= 450
    assert earned(env, {}, **settings) < 100


def test_iql_balances_it_from_a_log(forks):
    env = forks["without_speeds"]
    log = [
        tutelage.Episode(e.observations, e.actions, np.ones(len(e)), e.terminated, e.truncated)
        for e in forks["positions_only"](type("Context", (), {"seed": 0}))
    ]
    assert earned(env, {"window": 4}, algo="iql", data=log) >= 450
    assert earned(env, {}, algo="iql", data=log) < 100


def test_critics_see_the_actions_within_a_window_and_the_policy_does_not(quick_compiling):
    tutelage.record(env="Pendulum-v1", policy="random", episodes=1, out="log")
    policy = tutelage.load(tutelage.train({"policy.window": 3}, algo="iql", data="log", steps=20))
    obs, answers = np.float32([1, 0, 0]), []
    for applied in (-2, 2):
        policy.reset()
        policy.act(obs)
        action = policy.act(obs, previous_action=np.float32([applied]))
        answers.append((action, policy.q_values(obs, np.float32([0]))))
    assert answers[0][0] == answers[1][0]
    assert np.abs(answers[0][1] - answers[1][1]).min() > 1e-3


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_agents_that_decide_at_three_rates_and_leave_and_return_learn_cartpole(algo):
    assert earned("agent_toys:Carts", {}, algo=algo, steps=40_000) >= 450


HISTORY = {"window": 2, "past_actions": True}
SMALL = {"memory": "gru", "memory_size": 4, "sequence_length": 4}


@pytest.mark.parametrize(
    ("algo", "policy"),
    [
        *[(algo, HISTORY) for algo in ("pg", "sac", "cql", "rebrac", "marwil")],
        ("gail", HISTORY | {"max_step": 0.5}),
        ("airl", HISTORY),
        ("gail", SMALL | HISTORY),
        (None, SMALL),
        (None, HISTORY),
    ],
)
def test_every_learner_trains_resumes_and_acts_with_a_history(algo, policy, quick_compiling):
    env = "Pendulum-v1"
    tutelage.record(env=env, policy="random", episodes=1, out="log")
    settings = {"policy": policy, "evaluation.episodes": 1, "learner.batch_size": 8}
    offline = algo in ("cql", "rebrac", "marwil")
    if "memory" in policy or algo == "pg":
        settings |= {"learner.rollout_steps": 2}
    elif not offline:
        settings |= {"learner.warmup_steps": 8}
    if algo in ("gail", "airl"):
        settings |= {"stages": [{"algo": "bc", "steps": 2, "learner.batch_size": 8}]}
    run = tutelage.train(settings, algo=algo, data="log", env=env, steps=32)
    before = toys.arrays(run, "policy")
    run = tutelage.resume(run, steps=64)
    assert run.evaluation.episodes == 1 and run.updates > 0
    loaded = tutelage.load(run)
    obs = loaded.observation_space.sample()
    assert loaded.action_space.contains(action := loaded.act(obs))
    if "critics.heads.0.weight" in before:
        assert np.isfinite(loaded.q_values(obs, action)).all()


class Linear(eqx.Module):
    layer: eqx.nn.Linear

    def __call__(self, obs):
        return self.layer(obs)


@pytest.mark.parametrize("algo", ["bc", "iql"])
def test_a_frozen_trunk_stays_as_it_is_under_weight_decay_and_critics(algo, quick_compiling):
    trunk = Linear(eqx.nn.Linear(2, 50, key=jax.random.key(0)))
    frozen, shared = (
        toys.arrays(
            tutelage.train(
                {"trunk": {"name": trunk, how: True}}, algo=algo, data=toys.linear(), steps=30
            )
        )
        for how in ("frozen", "shared")
    )
    key = "learner.learning.actor.trunk.module.arrays.layer.weight"
    assert np.array_equal(frozen[key], trunk.layer.weight)
    assert not np.array_equal(shared[key], trunk.layer.weight)
    sizes = [len(arrays["learner.learning.moments.mu"]) for arrays in (frozen, shared)]
    assert sizes[1] - sizes[0] == 150
    assert not any("valuing.critics.trunk" in name for name in shared)


def test_a_standard_trunk_is_frozen_only_if_it_has_learned_something(quick_compiling):
    frames = np.random.default_rng(0).integers(256, size=(8, 16, 16), dtype=np.uint8)
    images, frozen = [tutelage.Episode(frames, np.arange(8) % 2)], {"trunk.frozen": True}
    with pytest.raises(tutelage.InputError, match="no weights to freeze"):
        tutelage.train(frozen, algo="bc", data=toys.linear())
    with pytest.raises(tutelage.InputError, match="Start from a trained run with --init"):
        tutelage.train(frozen, algo="bc", data=images)
    first = tutelage.train(algo="bc", data=images, steps=3)
    second = tutelage.resume(
        tutelage.train(frozen, algo="bc", data=images, init=first, steps=3), steps=6
    )
    before, after = (toys.arrays(run, "policy") for run in (first, second))
    same = {name for name in before if np.array_equal(before[name], after[name])}
    assert {name for name in before if ".trunk." in name} <= same
    assert "actor.head.weight" not in same
