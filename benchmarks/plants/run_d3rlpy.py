"""d3rlpy's offline learners on a plant's log, and its FQE of the one that is truly best.

It is handed what its user would have to make: clean rows, rewards, episodes, scaled columns, and
lags that reach past the dead time. It prints mean rewards for a step.
"""

import json
import sys

import d3rlpy
import numpy as np
from plants import PLANTS, mean_reward

UPDATES, EPISODE, DISCOUNT = 10_000, 400, 0.99
SILENT = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}

_, name, path, seed = sys.argv
plant = PLANTS[name]
LAGS = 8 + int(np.max(plant.dead_time))


def features(observations, actions):
    """From the latest LAGS of each, along the second axis."""
    now, loops = observations[:, -1], plant.loops
    parts = now, now[:, :loops] - now[:, loops : 2 * loops], np.diff(observations[:, -8:], axis=1)
    parts += actions[:, -1], np.diff(actions, axis=1)
    return np.hstack([part.reshape(len(now), -1) for part in parts]).astype(np.float32)


def controller(learner):
    seen, done = [], []

    def act(observation, last):
        seen[:] = [*(seen or [observation] * LAGS)[1:], observation]
        done[:] = [*(done or [last] * LAGS)[1:], last]
        return learner.predict(features(np.stack(seen, axis=1), np.stack(done, axis=1)))

    return act


def scalers():
    return {
        "observation_scaler": d3rlpy.preprocessing.StandardObservationScaler(),
        "action_scaler": d3rlpy.preprocessing.MinMaxActionScaler(),
        "gamma": DISCOUNT,
    }


arrays, columns = list(np.load(path).values()), []
for observations, actions, rewards in zip(arrays[::3], arrays[1::3], arrays[2::3], strict=True):
    rows = np.arange(LAGS, len(actions))
    past = rows[:, None] - np.arange(LAGS)[::-1]
    cuts = (rows % EPISODE == 0) | (rows == len(actions) - 1)
    seen = features(observations[past], actions[past - 1])
    columns.append((seen, actions[rows], rewards[rows], cuts))
states, actions, rewards, cuts = map(np.concatenate, zip(*columns, strict=True))
dataset = d3rlpy.dataset.MDPDataset(states, actions, rewards, np.zeros_like(cuts), cuts)

d3rlpy.seed(int(seed))
algos, learners, found = d3rlpy.algos, {}, {}
for config in (algos.IQLConfig, algos.TD3PlusBCConfig, algos.ReBRACConfig):
    learner = learners[config.get_type()] = config(**scalers(), batch_size=256).create()
    learner.fit(dataset, UPDATES, UPDATES, **SILENT)
    found[config.get_type()] = mean_reward(plant, lambda _, it=learner: controller(it)).mean()

# Its targets are renewed often enough for the values to reach the discount's horizon.
best = learners[max(found, key=found.get)]
settings = d3rlpy.ope.FQEConfig(learning_rate=1e-3, target_update_interval=20, **scalers())
fqe = d3rlpy.ope.FQE(best, settings)
fqe.fit(dataset, UPDATES, UPDATES, **SILENT)
found["FQE of the best"] = (1 - DISCOUNT) * fqe.predict_value(states, best.predict(states)).mean()
print(json.dumps({key: float(value) for key, value in found.items()}))
