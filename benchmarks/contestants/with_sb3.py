"""Steps a second of Stable-Baselines3, or of SBX, which has the same interface."""

from online import EPOCHS, ONLINE, WARMUP
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise


def steps_a_second(library, name, rate):
    work = ONLINE[name]
    settings = {"batch_size": work.batch, "policy_kwargs": {"net_arch": [work.width] * 2}}
    if work.algo == "ppo":
        settings |= {"n_steps": work.rollout, "n_epochs": EPOCHS}
    else:
        settings |= {"learning_starts": WARMUP, "train_freq": 1, "gradient_steps": 1}
    if work.algo == "td3":
        settings["action_noise"] = NormalActionNoise([0.0], [0.1])
    env = make_vec_env(work.env, work.envs)
    model = getattr(library, work.algo.upper())("MlpPolicy", env, device="cpu", **settings)
    observation = env.reset()

    def learn(steps):
        model.learn(steps, reset_num_timesteps=False)
        model.predict(observation)  # Waits for any update that JAX has yet to finish.

    if work.algo == "ppo":
        return rate(learn, work.envs * work.rollout)
    learn(WARMUP)
    return rate(learn, 10)
