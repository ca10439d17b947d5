import gymnasium
import numpy as np
import pytest
import toys
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation

import tutelage
from tutelage import Dataset, Episode
from tutelage.data.checks import survey
from tutelage.data.rows import cut_episodes

TRAPS = {
    "units": "--action-units normalized",
    "bounds": "lie outside the bounds",
    "outliers": "before they were clipped",
    "limit": "terminations fall on step",
    "leak": "is the next episode's first",
    "break": "is not the following row's",
    "unflagged": "no flag is set in any",
    "scattered": "--terminate",
    "joined": "the observations jump",
    "longer": "had another limit",
    "shorter": "episodes are cut at",
    "filtered": "cannot come from",
    "other": "was recorded in",
    "still": "Constant observations",
    "idle": "Constant actions",
    "copies": "Duplicate episodes",
}


def traps(data, **keywords):
    warnings = tutelage.inspect(data, **keywords)["warnings"]
    return {next((name for name, text in TRAPS.items() if text in w), w) for w in warnings}


def walks(lengths, terminated=False, seed=0):
    """Episodes that fit Pendulum, and move a little at each step."""
    rng = np.random.default_rng(seed)
    return [
        Episode(
            np.sin(rng.uniform(0, 6, 3) + rng.normal(0, 0.02, (n + 1, 3)).cumsum(axis=0)),
            rng.uniform(-2, 2, (n, 1)),
            rng.uniform(-1, 0, n),
            terminated,
            not terminated,
        )
        for n in lengths
    ]


def rows(episodes):
    columns = [(e.observations[:-1], e.actions, e.rewards, e.observations[1:]) for e in episodes]
    names = ("observations", "actions", "rewards", "next_observations")
    return dict(zip(names, map(np.concatenate, zip(*columns, strict=True)), strict=True))


def mended(data, **keywords):
    tutelage.convert(data, out="mended", **keywords)
    return tutelage.read("mended")


@pytest.mark.parametrize(
    ("path", "env", "found"),
    [
        ("rllib_json/cartpole_small.json", "CartPole-v0", set()),
        ("rllib_json/cartpole_2019-01.json", "CartPole-v0", {"filtered"}),
        ("rllib_json/cartpole_large.json", None, {"limit"}),
        ("rllib_json/cartpole_large.json", "CartPole-v1", {"limit", "shorter"}),
        ("rllib_json/pendulum_small.json", "Pendulum-v1", {"units"}),
        ("rllib_json/pendulum_large.json", None, {"outliers", "limit", "leak"}),
        ("rllib_json/pendulum_large.json", "Pendulum-v1", {"bounds", "filtered", "limit", "leak"}),
        ("imitation_npz/cartpole.npz", None, {"limit"}),
        ("stable_baselines_npz/expert_pendulum.npz", None, {"limit"}),
        ("mujoco/hopper_demos.npz", None, set()),
        ("unity_demo/test_2018.demo", None, {"idle"}),
        ("unity_demo/test_demo_dir", None, {"copies"}),
        ("unity_demo/ExpertBasic.demo", None, set()),
        ("unity_demo/ExpertPyramid.demo", None, set()),
        ("generated/d3rlpy/cartpole_v2.h5", None, set()),
    ],
)
def test_real_files_show_their_traps_and_no_others(path, env, found, samples):
    assert traps(samples / path, env=env) == found


def along_the_cliff(state):
    return 0 if state == 36 else 2 if state % 12 == 11 else 1


@pytest.mark.parametrize(
    ("env", "policy", "episodes"),
    [
        ("CartPole-v1", "random", 30),
        ("CartPole-v0", toys.push_towards_the_pole, 3),
        ("Pendulum-v1", "random", 3),
        ("Blackjack-v1", "random", 100),
        ("CliffWalking-v1", along_the_cliff, 5),
        (lambda: FlattenObservation(gymnasium.make("FrozenLake-v1")), "random", 30),
        (lambda: toys.Sampler(*toys.SPACES["images"]), "random", 6),
        (lambda: toys.Sampler(*toys.SPACES["mixed"]), "random", 6),
        (toys.Counter, "random", 30),
        (toys.Bandit, "random", 30),
    ],
)
def test_clean_recordings_give_no_warning_even_at_second_hand(env, policy, episodes, here):
    tutelage.record(env=env, policy=policy, episodes=episodes, out="demos")
    assert traps("demos") == traps("demos", env=env) == set()
    assert traps(list(tutelage.read("demos"))) == set()


def test_a_task_may_really_end_at_a_fixed_step(here):
    tutelage.record(env=toys.Masked, policy="random", episodes=9, out="demos")
    assert traps("demos", env=toys.Masked) == set()
    episodes = walks([50] * 4, terminated=True)
    assert traps(episodes) == {"limit"}
    for episode in episodes:
        episode.observations[:, 0] = np.linspace(1, 0, 51)
    assert traps(episodes) == set()
    episodes = walks([50] * 4, terminated=True)
    for episode in episodes:
        episode.rewards[-1] = 10
    assert traps(episodes) == set()


def test_time_limits_become_truncations_and_real_ends_stay(here):
    data = mended(walks([200, 37, 200], terminated=True), repair=True)
    assert [(e.terminated, e.truncated) for e in data] == [(0, 1), (1, 0), (0, 1)]
    assert traps(data) == set()


def test_one_false_termination_is_known_by_the_environments_limit():
    episodes = walks([200, 37], terminated=True)
    assert (traps(episodes), traps(episodes, env="Pendulum-v1")) == (set(), {"limit"})
    assert traps(episodes + walks([200] * 9, seed=1), env="Pendulum-v1") == set()
    assert traps(walks([200] * 6, True) + walks([200] * 9, seed=1)) == {"limit"}


def test_a_final_observation_from_after_the_reset_is_left_out(here):
    episodes = walks([20] * 5)
    for number in (0, 1, 3):
        episodes[number].observations[-1] = episodes[number + 1].observations[0]
    assert traps(episodes) == {"leak"}
    data = mended(episodes, repair=True)
    assert [len(e.observations) for e in data] == [20, 20, 21, 20, 21]


def test_pieces_of_one_run_are_no_leak():
    run = rows(walks([200]))
    assert traps(Dataset.from_arrays(**run, truncated=np.arange(200) % 20 == 19)) == set()


def test_missing_rows_break_the_chain():
    kept = np.arange(90) != 40
    log = {name: column[kept] for name, column in rows(walks([30] * 3)).items()}
    data = Dataset.from_arrays(**log, truncated=(np.arange(90) % 30 == 29)[kept])
    (warning,) = tutelage.inspect(data)["warnings"]
    assert "after step 9 of episode 1" in warning and "--drop 1`" in warning


def test_ends_without_flags_are_reported(here):
    data = Dataset.from_arrays(**rows(walks([12, 30, 30, 30])))
    (warning,) = tutelage.inspect(data)["warnings"]
    assert "no flag is set" in warning and "--min-length 30" in warning
    assert traps(mended(data, min_length=30)) == set()
    by_id = cut_episodes(**rows(walks([60])), last_rows=np.arange(60) == 29)
    assert (list(map(len, by_id)), traps(by_id)) == ([30, 30], {"unflagged"})


def test_ends_that_were_not_logged_can_be_marked(here):
    episodes = walks([11, 50, 23, 36, 50])
    assert traps(episodes) == {"scattered"}
    data = mended(episodes, terminate=True)
    assert [e.terminated for e in data] == [True, False, True, True, False]
    assert traps(data) == set()


def test_episodes_that_ran_together_are_cut_at_the_limit(here):
    episodes = walks([200] * 3)
    data = Dataset.from_arrays(**rows(episodes) | {"next_observations": None})
    assert traps(data, env="Pendulum-v1") == {"joined"}
    for new, old in zip(mended(data, env="Pendulum-v1", repair=True), episodes, strict=True):
        np.testing.assert_array_equal(new.observations, old.observations[:-1])
    assert traps(walks([600]), env="Pendulum-v1") == {"longer"}


def test_a_frame_skip_hides_the_time_limit():
    class Twice(gymnasium.Wrapper):
        def step(self, action):
            self.env.step(action)
            return self.env.step(action)

    episodes = walks([100] * 3)
    assert traps(episodes, env="Pendulum-v1") == {"shorter"}
    assert traps(episodes, env=lambda: Twice(gymnasium.make("Pendulum-v1"))) == set()


def test_another_version_of_the_environment_is_named():
    assert traps(Dataset(walks([200]), env_id="Pendulum-v0"), env="Pendulum-v1") == {"other"}


def test_constant_columns_are_named():
    (episode,) = walks([30])
    episode.observations[:, 1] = 7
    (warning,) = tutelage.inspect([episode])["warnings"]
    assert "observation[1] is always 7." in warning


def test_only_exact_copies_are_dropped(here):
    first, second = walks([30, 30])
    near = Episode(first.observations, -first.actions, first.rewards, truncated=True)
    assert traps([first, second, near]) == set()
    assert traps([first, second, near, first]) == {"copies"}
    assert len(mended([first, second, near, first], repair=True)) == 3


def test_train_warns_as_inspect_does(here):
    episodes = walks([200, 200], terminated=True) * 2
    warnings = tutelage.inspect(episodes, env="Pendulum-v1")["warnings"]
    config = {"algo": "bc", "data": episodes, "env": "Pendulum-v1", "evaluation.every": 0}
    run = tutelage.train(config, steps=1, settings={"data.mend_ends": False})
    assert list(run.warnings) == warnings and len(warnings) == 2
    assert list(tutelage.train(config, steps=1).warnings) == warnings[1:]


@pytest.mark.parametrize("block", [1, 3000, 2**20])
def test_ranges_do_not_depend_on_the_blocks(block, monkeypatch):
    monkeypatch.setattr(survey, "BLOCK_BYTES", block)
    episodes = walks([3, 70, 500, 5, 9])
    seen = np.concatenate([episode.observations for episode in episodes])
    ranges = tutelage.inspect(episodes)["ranges"]
    assert [ranges[f"observation[{n}]"] for n in range(3)] == [[c.min(), c.max()] for c in seen.T]


def test_an_image_has_one_range_and_every_episode_a_bin():
    frames = np.full((10, 16, 16, 3), 9, np.uint8)
    episodes = [Episode(frames[:n], np.arange(n), np.full(n, 0.5)) for n in (1, 2, 2, 10)]
    facts = tutelage.inspect(Dataset(episodes, action_space=spaces.Discrete(10)))
    assert facts["ranges"] == {"observation": [9, 9], "action": [0, 9], "reward": [0.5, 0.5]}
    assert facts["length_histogram"][0] == {"low": 1, "high": 2, "episodes": 3}
    assert [each["episodes"] for each in facts["return_histogram"]] == [3, 0, 0, 0, 0, 0, 0, 1]


def test_the_remedy_for_another_time_limit_suits_the_environment():
    def made():
        return gymnasium.make("Pendulum-v1")

    for env, remedy in ("Pendulum-v1", "max_episode_steps=50"), (made, "limited to 50 steps"):
        assert remedy in tutelage.inspect(walks([50] * 3), env=env)["warnings"][0]
