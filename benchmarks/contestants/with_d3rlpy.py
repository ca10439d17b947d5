"""What d3rlpy's contestants share."""

import d3rlpy
import gymnasium
import numpy as np

SILENT = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}


def from_npz(path):
    data = np.load(path)
    ended = data["terminals"] > 0
    ends = ended, (data["timeouts"] > 0) & ~ended
    return d3rlpy.dataset.MDPDataset(
        data["observations"], data["actions"].clip(-1, 1), data["rewards"], *ends
    )


def mean_return(learner, env_id, episodes, seed, action_scale=1):
    """The episodes are rolled out side by side, as Tutelage does."""
    envs = [gymnasium.make(env_id) for _ in range(episodes)]
    running = {env: env.reset(seed=1000 * seed + n)[0] for n, env in enumerate(envs)}
    total = 0.0
    while running:
        actions = learner.predict(np.array(list(running.values()), "f"))
        for env, action in zip(list(running), actions, strict=True):
            running[env], reward, terminated, truncated, _ = env.step(action_scale * action)
            total += reward
            if terminated or truncated:
                del running[env]
    return total / episodes
