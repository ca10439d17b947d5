import jax.monitoring
import numpy as np
import pytest
import toys

import tutelage
from tutelage.data.formats.own import parquet_writer

TRACED = "/jax/core/compile/jaxpr_trace_duration"
SHOWN = np.array([[-1.0], [1]])


@pytest.mark.parametrize("algo", ["bc", "ppo", "gail"])
def test_nothing_is_traced_again_once_a_run_is_under_way(algo, here, quick_compiling):
    events, traces = [], []

    def hear(event, *_, **__):
        events.append(event)

    demos = tutelage.Dataset.from_arrays(SHOWN, SHOWN / 2, terminated=[1, 1])
    config = {"algo": algo, "log_every": 50, "evaluation.every": 100, "checkpoint_seconds": 0.01}
    config |= {"ppo": {"learner.rollout_steps": 7}, "gail": {"learner.warmup_steps": 20}}.get(
        algo, {}
    )
    jax.monitoring.register_event_duration_secs_listener(hear)
    try:
        tutelage.train(
            config | {"stages": [], "data": demos, "env": "toys:Bandit-v0", "steps": 611},
            callback=lambda line: traces.append(events.count(TRACED)),
        )
    finally:
        jax.monitoring.unregister_event_duration_listener(hear)
    assert len(traces) > 10 and 0 < traces[2] == traces[-1] == events.count(TRACED)


def test_seeds_side_by_side_equal_the_runs_made_alone(cli, here):
    parquet_writer.write_shards(toys.linear(), here / "demos")
    common = ("train", "--algo", "bc", "--data", "demos", "--steps", 300, "--json")
    runs = cli(*common, "--seed", 4, "--seeds", 3, "--out", "many").json["runs"]
    assert [run["run"] for run in runs] == [f"many/seed-{seed}" for seed in (4, 5, 6)]
    alone = cli(*common, "--seed", 5).json["run"]
    assert [toys.same_arrays(alone, run["run"]) for run in runs] == [False, True, False]
    assert cli(*common, "--seed", 2, "--seeds", 3, "--out", "many").status == 2
    assert not (here / "many" / "seed-2").exists()


def test_seeds_that_play_are_summed_up(cli, quick_compiling):
    small = ("--set", "learner.rollout_steps=4", "--steps", 40, "--env", "toys:Bandit-v0")
    found = cli("train", "--algo", "pg", *small, "--seeds", 2, "--json").json
    returns = [run["evaluation"]["return_mean"] for run in found["runs"]]
    assert found["return_mean"] == pytest.approx(np.mean(returns)) and len(set(returns)) == 2
    with pytest.raises(tutelage.InputError, match="seeds"):
        tutelage.repeat(seeds=[1, 1], env="CartPole-v1")
