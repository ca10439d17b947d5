"""A run as a plain trainable, under a Tuner, a search space and a scheduler of your own.

It starts Ray with Ray's own defaults, or joins the cluster that RAY_ADDRESS names.
"""

import tempfile
from pathlib import Path

from controllers import balance
from ray import tune

import tutelage

with tempfile.TemporaryDirectory(dir=".") as name:  # On a cluster, all machines must share it.
    folder = Path(name).absolute()
    tutelage.record(env="CartPole-v1", policy=balance, episodes=1, out=folder / "demos")
    config = {
        "algo": "bc",
        "data": folder / "demos",
        "env": "CartPole-v1",
        "steps": 400,
        "evaluation": {"every": 100, "episodes": 2},
    }
    tuner = tune.Tuner(
        tutelage.trainable(config, out=folder / "runs"),
        param_space={"learner.learning_rate": tune.grid_search([3e-3, 1e-8])},
        tune_config=tune.TuneConfig(
            metric="eval/return_mean",
            mode="max",
            scheduler=tune.schedulers.ASHAScheduler("updates", max_t=400, grace_period=100),
            max_concurrent_trials=1,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(storage_path=str(folder / "tune")),
    )
    results = tuner.fit()

    for result in results:
        run = result.metrics["run"]  # An ordinary run folder, even if the trial was stopped.
        earned = tutelage.evaluate(run, episodes=2).return_mean
        print(f"{result.config}: {earned:.0f} after {result.metrics['updates']} updates")
    assert results.get_best_result().config == {"learner.learning_rate": 3e-3}
    assert [result.metrics["updates"] for result in results] == [400, 100]
