"""A Source that subclasses the built-in reader, to clone only the better episodes of a log."""

import tempfile

import numpy as np
from controllers import balance

import tutelage


class BestEpisodes(tutelage.FileSource):
    def __call__(self, context):
        dataset = super().__call__(context)  # Reads the option `path`.
        bar = np.quantile(dataset.returns, 1 - context.options["share"])
        return (episode for episode in dataset if episode.rewards.sum() >= bar)


with tempfile.TemporaryDirectory() as folder:
    tutelage.record(env="CartPole-v1", policy=balance, episodes=4, out=f"{folder}/good")
    tutelage.record(env="CartPole-v1", policy="random", episodes=12, out=f"{folder}/poor")
    options = {"path": [f"{folder}/good", f"{folder}/poor"], "share": 0.25}
    run = tutelage.train(
        algo="bc",
        data={"source": BestEpisodes, "options": options},
        env="CartPole-v1",
        out=f"{folder}/run",
    )
    assert run.evaluation.return_mean > 475
