import copy
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium.spaces import Box

import tutelage

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_loaded_policy_remembers_and_plans_until_it_is_reset(here):
    rng = np.random.default_rng(0)

    def episode(speed):
        seen = rng.uniform(-1, 1) + speed * np.arange(7)[:, None]
        return tutelage.Episode(seen, np.array([0, 1, *[2 + (speed > 0)] * 4]))

    demos = [episode(speed) for speed in [-0.1, 0.1] * 20]
    run = tutelage.train(data=demos, steps=1500, settings={"policy": {"window": 2, "chunk": 2}})
    policy = tutelage.load(run)
    for shown in demos[:4]:
        policy.reset()
        assert [policy.act(obs) for obs in shown.observations[:5]] == shown.actions[:5].tolist()
    assert tutelage.compare(run, demos)["accuracy"] > 0.85


@pytest.mark.parametrize("name", ["mixed"])
def test_results_do_not_depend_on_the_copies_that_play(here, quick_compiling, name):
    class Paid(toys.Sampler):
        def reset(self, *, seed=None, options=None):
            self.np_random = np.random.default_rng(seed)
            return super().reset(seed=seed)

        def step(self, action):
            obs, _, _, _, info = super().step(action)
            paid = sum(np.sum(leaf) for leaf in tutelage.core.tree.leaves(action))
            return obs, float(paid), self.np_random.random() < 0.3, False, info

    def env():
        return Paid(copy.deepcopy(toys.SPACES[name][0]), Box(-1, 1, (2,)))

    tutelage.record(env=env, policy="random", episodes=2, out="demos")
    form = {"window": 2, "chunk": 3, "head": "flow"}
    run = tutelage.train(toys.small("bc") | {"policy": form}, data="demos", env=env)
    one, three = (
        tutelage.evaluate(run, env=env, episodes=5, settings={"evaluation.envs": n}).returns
        for n in (1, 3)
    )
    assert one == pytest.approx(three, abs=1e-3)


def test_a_flow_head_passes_an_obstacle_that_the_mean_runs_into(here, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    forks = runpy.run_path(str(EXAMPLES / "forks.py"))
    task = forks["either_side"], forks["Obstacle"]
    assert forks["evaluated"](*task, {"head": "flow"}, steps=3000) >= 0.9
    assert forks["evaluated"](*task, {}, steps=3000) < 0.7
    task = forks["positions_only"], forks["without_speeds"]
    assert forks["evaluated"](*task, {"window": 4}, episodes=20) >= 450
    assert forks["evaluated"](*task, {}, episodes=20) < 100


@pytest.mark.parametrize(
    ("algo", "form", "actions", "message"),
    [
        ("iql", {"memory": "gru"}, [[0.5]], "cannot unroll .* --algo bc, or .* policy.window"),
        (
            "td3",
            {"memory": "lstm"},
            [[0.5]],
            "cannot unroll .* --algo ppo or sac, or .* policy.window",
        ),
        ("sac", {"chunk": 2}, [[0.5]], "policy.chunk=2. Use --algo bc"),
        ("iql", {"head": "flow"}, [[0.5]], "policy.head=flow. Use --algo bc"),
        ("bc", {"chunk": 2, "execute": 3}, [1], "Lower it, or set policy.chunk=3"),
        ("bc", {"max_step": 0.1}, [1], "limits continuous actions"),
        ("bc", {"max_step": [0.1, 0.2]}, [[0.5]], "has 2 numbers"),
        ("bc", {"memory_size": 8}, [1], "Set policy.memory=gru"),
        ("bc", {"head": "flow"}, [1], "for continuous actions"),
        ("bc", {"windw": 2}, [1], "Did you mean 'window'"),
    ],
)
def test_a_form_is_refused_where_it_cannot_work(here, algo, form, actions, message):
    demos, env = (
        [tutelage.Episode([[0.0], [1]], actions, [1.0])],
        toys.Bandit if algo in ("sac", "td3") else None,
    )
    with pytest.raises(tutelage.InputError, match=message):
        tutelage.train(algo=algo, data=demos, env=env, settings={"policy": form}, out="run")
    assert not (here / "run").exists()


@pytest.mark.parametrize("source", ["the data", "the observation", "Masked-v0"])
def test_a_chunk_is_refused_wherever_masks_come_from(here, source):
    obs, masks, env = np.zeros((2, 1)), None, None
    if source == "the data":
        masks = np.ones((2, 3), bool)
    elif source == "the observation":
        obs = {"seen": obs, "action_mask": np.ones((2, 3), np.int8)}
    else:
        env = source
        obs = np.array([toys.Masked().reset(seed=0)[0]] * 2)
    demos = [tutelage.Episode(obs, np.array([0, 2]), action_masks=masks)]
    with pytest.raises(tutelage.InputError, match=f"{source} has masks. Leave policy.chunk out"):
        tutelage.train({"policy.chunk": 2}, algo="bc", data=demos, env=env, out="run")
    assert not (here / "run").exists()


@pytest.mark.parametrize("mode", gymnasium.vector.AutoresetMode)
def test_memory_begins_at_each_episodes_first_observation(mode):
    def counters():
        return gymnasium.vector.SyncVectorEnv([toys.Counter], autoreset_mode=mode)

    class Remembering:
        def reset(self):
            self.seen = []
            episodes.append(self.seen)

        def act(self, obs):
            self.seen.append(obs.item())
            return 0

    episodes = []
    tutelage.evaluate(Remembering(), env=counters, episodes=3)
    assert [seen for seen in episodes if len(seen) > 1] == [[0, 1, 2]] * 3
