"""What a learner is served must be what the policy saw as it acted, whoever collected it."""

import runpy
from pathlib import Path

import agent_toys
import gymnasium
import histories
import jax
import numpy as np
import pytest
import toys

import tutelage
from tutelage.config.combining import combine

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")

EXAMPLES = Path(__file__).parents[2] / "examples"
SHORT = {"learner.rollout_steps": 16, "learner.epochs": 1, "learner.batch_size": 32}
WARM = {"learner.warmup_steps": 100, "learner.buffer_size": 10_000, "learner.updates_per_step": 0.1}
PLAIN = {"policy": {"window": 1, "past_actions": 0}}


@pytest.mark.parametrize(
    ("algo", "more"),
    [
        ("ppo", SHORT | PLAIN),
        ("ppo", SHORT | {"policy.memory": "lstm", "policy.sequence_length": 8}),
        ("dqn", WARM | PLAIN),
        ("dqn", WARM),
        ("td3", WARM | {"env.kwargs.continuous": True, "explore": "parameter"}),
    ],
)
def test_no_transition_or_history_joins_two_agents_or_episodes_even_after_a_resume(algo, more):
    settings = combine(histories.TAGGED, more)
    settings["losses"] = {"joins": "histories:joins"}
    run = tutelage.train(settings, algo=algo, env="agent_toys:Tagged", steps=401)
    assert run.env_steps == 401
    run = tutelage.resume(run, steps=802)
    lines = [line for line in toys.log(run) if "joins/wrong" in line]
    assert run.env_steps == 802 and len(lines) >= 4
    assert {line["joins/wrong"] for line in lines} == {0}
    assert max(line.get("joins/log_prob_gap", 0) for line in lines) < 1e-5
    assert np.mean([line["joins/later"] for line in lines]) > 0.3


def test_replay_and_the_recording_hold_each_agents_own_actions_and_rewards():
    made = []

    def env():
        made.append(agent_toys.Tagged())
        return made[-1]

    settings = histories.TAGGED | WARM | {"record": True}
    run = tutelage.train(settings, algo="dqn", env=env, steps=300)
    taken = {key: action for each in made for key, action in each.taken.items()}
    rows = toys.arrays(run)
    seen = rows["replay.rows.obs"].astype(int)
    assert len(seen) == 300 and set(seen[:, 0]) == {0, 1, 2}
    assert rows["replay.rows.action.discrete"].ravel().tolist() == [taken[e, t] for _, e, t in seen]
    assert rows["replay.rows.reward"].tolist() == (seen[:, 0] + 1).tolist()
    for episode in tutelage.read(run.path / "experience"):
        seen = episode.observations[:-1].astype(int)
        assert episode.actions.tolist() == [taken[e, t] for _, e, t in seen]
        assert seen[:, 2].tolist() == list(range(len(episode)))


def gaps(given):
    forgotten = jax.tree.map(lambda leaf: 0 * leaf, given.batch.history._replace(restarts=None))
    return 0.0 * given.loss, {
        "served": histories.log_prob_gap(given, given.batch.obs),
        "forgotten": histories.log_prob_gap(given, forgotten._replace(obs=given.batch.obs)),
    }


def vector():
    return gymnasium.make_vec("CartPole-v1", 3, "sync")


@pytest.mark.parametrize(
    ("env", "policy"),
    [
        ("CartPole-v1", {"memory": "gru", "sequence_length": 8}),
        ("vector", {"memory": "gru", "window": 2, "past_actions": True}),
        ("compiled", {"memory": "lstm", "window": 3, "past_actions": 1}),
        ("Pendulum-v1", {"past_actions": 3, "max_step": 0.2}),
    ],
)
def test_a_rollout_is_scored_with_the_history_that_it_was_collected_with(env, policy):
    compiled = runpy.run_path(str(EXAMPLES / "jax_cartpole.py"))["CartPole"]
    env = {"vector": vector, "compiled": compiled}.get(env, env)
    settings = histories.TAGGED | SHORT | {"policy": policy, "losses": {"gap": gaps}}
    run = tutelage.train(settings, algo="ppo", env=env, steps=600)
    lines = [line for line in toys.log(run) if "gap/served" in line]
    assert len(lines) >= 4 and max(line["gap/served"] for line in lines) < 1e-5
    assert min(line["gap/forgotten"] for line in lines) > 2e-4


class Actuator(gymnasium.Wrapper):
    """Notes the largest move within an episode."""

    largest = 0.0

    def reset(self, **options):
        self.last = None
        return super().reset(**options)

    def step(self, action):
        if self.last is not None:
            Actuator.largest = max(Actuator.largest, float(np.abs(action - self.last).max()))
        self.last = action
        return super().step(action)


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "sac", **WARM},
        {"algo": "ppo", **SHORT},
        {"expert": lambda obs: 2 * np.sign(obs[2:]), "expert.lead_steps": 200},
    ],
)
def test_max_step_holds_in_warm_up_exploration_an_experts_lead_and_evaluation(settings):
    Actuator.largest = 0.0
    settings = settings | {"policy.max_step": 0.25, "evaluation": {"episodes": 1, "every": 300}}
    tutelage.train(settings, env=lambda: Actuator(gymnasium.make("Pendulum-v1")), steps=300)
    assert Actuator.largest == pytest.approx(0.25, abs=1e-5)


def test_a_guard_finishes_its_trials_in_an_environment_that_spends_a_step_on_each_reset():
    tutelage.record(env="CartPole-v1", policy="random", episodes=2, out="demos")
    stages = [{"algo": "bc", "steps": 1}, {"algo": "ppo", "guard": {"episodes": 6}}]
    settings = {"stages": stages, "policy.window": 2, "evaluation.every": 0}
    run = tutelage.train(settings, data="demos", env=vector, steps=1500)
    assert any("guard/trial_mean" in line for line in toys.log(run))
