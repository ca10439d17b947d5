"""Updates a second of RLlib's CQL. Start it only where nothing but loopback can be reached.

Its batches are prepared before the timing starts, and its learner stays in this process."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import ray
from gymnasium import Env, spaces
from ray.rllib.algorithms.cql import CQLConfig
from stopwatch import TRIAL, torch_rate

BATCH = 256
COPIES = 1 if TRIAL else 5
"""Of the data, since starting each pass over it has a cost that a real log would seldom pay."""

NETWORKS = {
    "fcnet_hiddens": [128],
    "fcnet_activation": "relu",
    "fusionnet_hiddens": [],
    "head_fcnet_hiddens": [256],
}
"""Its critics encode observation and action apart, and would be several times too large with two
layers of 256. These have as many weights as a plain 256 × 256, and the actor has half."""


class Spaces(Env):
    """RLlib wants an environment, though it never steps it."""

    def __init__(self, config=None):
        self.observation_space = spaces.Box(-np.inf, np.inf, (11,))
        self.action_space = spaces.Box(-1, 1, (3,))


data = np.load(f"{sys.argv[2]}/mujoco/hopper_demos.npz")
columns = {
    "obs": list(data["observations"].astype("f")),
    "actions": list(data["actions"].clip(-1, 1).astype("f")),
    "rewards": data["rewards"].astype("f"),
    "new_obs": list(data["next_observations"].astype("f")),
    "terminateds": data["terminals"] > 0,
}
log = Path("log.parquet").resolve()
pq.write_table(pa.concat_tables([pa.table(columns)] * COPIES), log)

ray.init(num_cpus=3, include_dashboard=False, log_to_driver=False)
algorithm = (
    CQLConfig()
    .environment(Spaces)
    .offline_data(
        input_=[str(log)],
        materialize_data=True,
        materialize_mapped_data=True,
        map_batches_kwargs={"concurrency": 1},
        dataset_num_iters_per_learner=2,
    )
    .training(train_batch_size_per_learner=BATCH, bc_iters=0, lr=None)
    .rl_module(model_config=NETWORKS)
    .build_algo()
)


def learn(updates):
    for _ in range(updates // 2):
        algorithm.training_step()


print(torch_rate(learn, 2))
