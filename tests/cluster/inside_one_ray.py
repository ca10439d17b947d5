import os
import traceback

import histories
import numpy as np
import own_learners
import pytest
import ray
import toys
from isolation import eventually, processes, require_isolation
from on_workers import ODOMETER, assert_stored_once, bring_simulators

import tutelage
from tutelage.buffers.demonstrations import Demonstrations
from tutelage.cluster.connection import connected

require_isolation()
SHOWN = np.array([[-1.0], [1]])


@pytest.fixture(autouse=True, scope="module")
def _ray(tmp_path_factory):
    bring_simulators(folder := tmp_path_factory.mktemp("project"))
    with pytest.MonkeyPatch.context() as patch, connected(None):
        patch.chdir(folder)
        yield


@pytest.fixture(autouse=True)
def _no_worker_is_left():
    yield
    eventually(lambda: not any("Host" in p or "sleep" in p for p in processes().values()), 20)


def odometer(folder, steps=200, settings=None, **kwargs):
    kwargs = {"env.kwargs": {"folder": str(folder), **kwargs}}
    return tutelage.train(ODOMETER, steps=steps, settings=kwargs | (settings or {}))


def test_ppo_learns_and_evaluation_workers_find_what_one_process_would():
    settings = {"workers": 2, "envs": 4, "evaluation": {"workers": 1, "every": 20_000}}
    run = tutelage.train(settings, algo="ppo", env="CartPole-v1", steps=30_001)
    assert run.env_steps == 30_001 and run.evaluation.return_mean > 200
    assert toys.log(run)[0]["train/return_mean"] < 40
    assert tutelage.evaluate(run, episodes=10, seed=500_000) == run.evaluation


def test_workers_send_success_flags_though_only_some_steps_have_one():
    config = toys.small("ppo") | {"workers": 2, "steps": 48, "log_every": 48}
    env = {"id": "success_toys:Lottery", "kwargs": {"key": "won"}, "success_key": "won"}
    run = tutelage.train(config | {"evaluation": {"every": 0}}, env=env)
    assert 0 < run.metrics["train/success_rate"] < 1 and not run.warnings
    assert run.metrics["train/success_rate"] == pytest.approx(1 - run.metrics["train/return_mean"])


def test_gail_learns_from_the_discriminator_alone():
    demos = tutelage.Dataset.from_arrays(SHOWN, -SHOWN / 2, terminated=[1, 1])
    alone = {"workers": 2, "stages": [], "losses.cloning.weight": 0, "explore": "parameter"}
    alone["rewards.gail.learning_rate"] = 1e-3
    run = tutelage.train(alone, algo="gail", data=demos, env="toys:Bandit-v0", steps=5000)
    policy = tutelage.load(run)
    assert policy.act(SHOWN[0]) > 0.25 and policy.act(SHOWN[1]) < -0.25
    assert run.metrics["explore/sigma"] != pytest.approx(0.05)


def test_a_guard_holds_its_trials_on_workers_after_an_expert_has_taught_there():
    teaching = {"algo": "dagger", "steps": 300, "expert": lambda obs: obs / 10}
    guarded = {"algo": "td3", "guard": {"episodes": 5}, "learner": {"warmup_steps": 100}}
    settings = {"stages": [teaching, guarded], "workers": 2, "evaluation.every": 300}
    run = tutelage.train(settings, env="toys:Bandit-v0", steps=2000)
    first, *_, last = [
        line["eval/return_mean"] for line in toys.log(run) if "eval/return_mean" in line
    ]
    assert first == pytest.approx(-0.16, abs=0.03) and last > -0.05
    assert run.metrics["guard/promotions"] > 0


@pytest.mark.parametrize(("algo", "more"), [("ppo", {"policy.memory": "gru"}), ("dqn", {})])
def test_agents_come_and_go_on_workers_and_no_history_joins_two_episodes(algo, more):
    settings = histories.TAGGED | {"workers": 2, "envs": 1, "losses.joins": histories.joins} | more
    run = tutelage.train(settings, algo=algo, env="agent_toys:Tagged", steps=1601)
    assert run.env_steps == 1601 and run.updates > 0
    assert max(line.get("joins/wrong", 0) for line in toys.log(run)) == 0
    assert run.metrics["joins/later"] > 0.3 and run.metrics.get("joins/log_prob_gap", 0) < 1e-4


def test_a_seed_repeats_a_run_and_no_two_environments_share_one(tmp_path):
    first, again, other = (odometer(tmp_path, 150, {"seed": seed}) for seed in (0, 0, 1))
    assert toys.same_arrays(first, again)
    starts = [toys.arrays(run)["replay.rows.obs"][:4, 0] for run in (first, other)]
    assert len(set(np.concatenate(starts))) == 8


def test_workers_that_die_hang_or_raise_are_replaced(tmp_path):
    faults, patience = ["die", "hang", "raise"], {"cluster": {"timeout": 8, "restarts": 3}}
    run = odometer(tmp_path, 301, patience, faults=faults, helper=True)
    assert run.metrics["workers/restarts"] == 3
    for cause in ("it died", "no step for 8 s", "a passing fault"):
        assert sum(cause in warning for warning in run.warnings) == 1
    assert assert_stored_once(run, 301) == 301


def test_an_environment_that_always_raises_ends_the_run_with_its_traceback(tmp_path):
    once_more = {"workers": 1, "cluster.restarts": 1}
    with pytest.raises(tutelage.RunError, match=r"Worker 0 failed 2 times.*gearbox") as caught:
        odometer(tmp_path, settings=once_more, faults=["always"])
    assert "in misbehave" in "".join(traceback.format_exception(caught.value.__cause__))


def test_workers_get_as_much_of_a_busy_machine_as_the_run():
    assert ray.get(ray.remote(num_cpus=0)(lambda: os.nice(0)).remote()) == os.nice(0)


def test_a_source_is_shared_out_only_if_it_asks_for_its_index(monkeypatch):
    read, original = [], Demonstrations.summary
    monkeypatch.setattr(
        Demonstrations,
        "summary",
        lambda self: read.append(self.recordings.dataset) or original(self),
    )
    for source in ("simulators:numbered", "simulators:unshared"):
        tutelage.train({"workers": 2}, algo="bc", data=source, steps=1)
    numbers, seeds, readers = np.array([episode.observations[0] for episode in read[0]]).T
    assert numbers.tolist() == [0, 2, 4, 1, 3, 5, 6, 8, 7]
    assert len(set(seeds)) == len(set(readers) - {os.getpid()}) == 2
    assert [episode.observations[0, 0] for episode in read[1]] == [os.getpid()]


def test_a_users_learner_learns_from_workers():
    settings = {"workers": 2, "envs": 4, "evaluation.every": 0}
    run = tutelage.train(settings, algo=own_learners.Reinforce, env="toys:Bandit-v0", steps=4096)
    assert tutelage.load(run).batch.act(SHOWN) == pytest.approx(SHOWN / 2, abs=0.2)
