"""Cloning with default settings from other people's files."""

import numpy as np
import pytest

import tutelage
from tutelage.core import tree

pytestmark = pytest.mark.usefixtures("here")


def test_hopper_reaches_nine_tenths_of_its_demonstrations(samples):
    run = tutelage.train(algo="bc", data=samples / "mujoco/hopper_demos.npz", env="Hopper-v4")
    assert run.evaluation.return_mean > 0.9 * run.demonstration_return


def test_cartpole_is_balanced(samples):
    run = tutelage.train(
        algo="bc", data=samples / "rllib_json/cartpole_large.json", env="CartPole-v0"
    )
    assert run.evaluation.return_mean >= 190


def test_pendulum_swings_up_from_normalised_actions(samples):
    data = samples / "rllib_json/enormous.zip"
    run = tutelage.train(algo="bc", data=data, env="Pendulum-v1", action_units="normalized")
    assert tutelage.evaluate(run, episodes=100).return_mean > -200


@pytest.mark.parametrize("name", ["ExpertPushBlock", "ExpertPyramid"])
def test_unity_players_are_predicted_better_than_by_guessing(name, samples):
    runs = [
        tutelage.train(data=samples / f"unity_demo/{name}.demo", seed=seed) for seed in range(3)
    ]
    leads = [
        run.metrics["held_out/accuracy"] - run.metrics["held_out/commonest_accuracy"]
        for run in runs
    ]
    assert np.mean(leads) > 0.1


@pytest.mark.parametrize("name", ["ExpertGridWorld", "testdcvis", "testhybridvis"])
def test_unity_cameras_train_and_masks_hold(name, samples):
    data = tutelage.read(samples / f"unity_demo/{name}.demo")
    run = tutelage.train(data=data, settings={"learner.batch_size": 16, "data.held_out": 0})
    assert tutelage.compare(run, data, settings={"estimate.updates": 0})["accuracy"] > 0.85
    policy = tutelage.load(run)
    for episode in data:
        for step in range(len(episode)):
            mask = tree.take(episode.action_masks, step)
            action = policy.act(tree.take(episode.observations, step), mask)
            assert data.action_space.contains(action)
            assert mask is None or mask[action]
