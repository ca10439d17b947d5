"""Every learner, on every space that it claims: update, save, load, act, resume."""

import pytest
import toys

import tutelage


@pytest.mark.parametrize("name", toys.SPACES)
def test_cloning_takes_every_space(name, here):
    observations, actions = toys.SPACES[name]

    def env():
        return toys.Sampler(observations, actions)

    tutelage.record(env=env, policy="random", episodes=3, out="demos")
    run = tutelage.train(data="demos", env=env, steps=3, settings={"learner.batch_size": 4})
    assert run.evaluation.return_mean == 5
    assert tutelage.resume(run, steps=5, settings={"env": env}).updates == 5
    policy = tutelage.load(run)
    assert (policy.observation_space, policy.action_space) == (observations, actions)
    assert actions.contains(policy.act(observations.sample()))
