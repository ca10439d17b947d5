"""RLlib's PPO on CartPole with two workers, and the settings of `ppo-cartpole`."""

import time

import ray
from online import EPOCHS, ONLINE
from ray.rllib.algorithms.ppo import PPOConfig

WORKERS, ITERATIONS = 2, 8

work = ONLINE["ppo-cartpole"]
ray.init(num_cpus=WORKERS + 1, include_dashboard=False)
algorithm = (
    PPOConfig()
    .environment(work.env)
    .env_runners(
        num_env_runners=WORKERS,
        num_envs_per_env_runner=work.envs // WORKERS,
        rollout_fragment_length=work.rollout,
    )
    .training(
        train_batch_size_per_learner=work.envs * work.rollout,
        minibatch_size=work.batch,
        num_epochs=EPOCHS,
        use_kl_loss=False,
    )
    .rl_module(model_config={"fcnet_hiddens": [work.width] * 2, "vf_share_layers": False})
    .build_algo()
)
marks = [
    (algorithm.train()["num_env_steps_sampled_lifetime"], time.perf_counter())
    for _ in range(2 + ITERATIONS)
]
print((marks[-1][0] - marks[1][0]) / (marks[-1][1] - marks[1][1]))
