"""ML-Agents' usual recipe: PPO on a sparse reward, a weak GAIL reward, and cloning that fades."""

import tempfile

import gymnasium
from controllers import rock

import tutelage


class OnlyTheGoalPays(gymnasium.Wrapper):
    def step(self, action):
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, float(terminated), terminated, truncated, info


def mountain_car():
    return OnlyTheGoalPays(gymnasium.make("MountainCar-v0"))


with tempfile.TemporaryDirectory() as folder:
    tutelage.record(env=mountain_car, policy=rock, episodes=5, out=f"{folder}/demos")
    run = tutelage.train(
        algo="ppo",
        env=mountain_car,
        data=f"{folder}/demos",
        rewards={"env": {"weight": 1}, "gail": {"weight": 0.01}},
        losses={"cloning": {"mode": "separate", "learning_rate": 5e-3, "fade_steps": 15_000}},
        steps=30_000,
        out=f"{folder}/run",
    )
    assert run.metrics["cloning/learning_rate"] == 0
    assert run.evaluation.return_mean >= 0.9  # The share of episodes that reach the goal.
