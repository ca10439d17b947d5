"""The plan takes a flow policy only where it has measured that a plain clone falls short."""

import numpy as np
import pytest
from people import Detour, detours, idling

import tutelage
from tutelage.core.actions import ActionCodec
from tutelage.core.conform import Layout
from tutelage.data.checks.demonstrator import Demonstrator
from tutelage.data.checks.pauses import idle_start
from tutelage.run.cloning import choice
from tutelage.store.checkpoints import Checkpoint

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")


def acting(policy, episodes=40, steps=150):
    """`policy` gives an episode's actions and reward from its number, its observations, and a
    smooth signal that those do not show."""
    rng, made = np.random.default_rng(0), []
    for number in range(episodes):
        waves = np.arange(steps + 1)[:, None] * rng.uniform(0.05, 0.15, 3) + rng.uniform(0, 7, 3)
        seen, hidden = np.sin(waves[:, :2]), np.sin(waves[:-1, 2])
        done, reward = policy(number, seen[:-1], hidden, rng)
        rewards = reward * np.linspace(0, 1, steps)
        made.append(tutelage.Episode(seen, done[:, None], rewards, truncated=True))
    return tutelage.Dataset(made)


def person(number, seen, hidden, rng):
    return seen[:, 0] + 0.5 * hidden, 1 + 9 * (number % 10 == 0) * rng.uniform(0.1, 0.2)


PROGRAMS = {
    "linear": lambda n, seen, hidden, rng: (seen[:, 0], 1),
    "smooth": lambda n, seen, hidden, rng: (np.tanh(3 * seen[:, 0] * seen[:, 1]), 1),
    "noisy": lambda n, seen, hidden, rng: (seen[:, 0] + rng.normal(size=len(seen)), 1),
    "good and bad": lambda n, seen, hidden, rng: (seen[:, n % 3 // 2], 1 + n % 3 // 2),
}


def has_intentions(data):
    spaces = Layout(data.observation_space, "observation"), ActionCodec(data.action_space)
    return Demonstrator(data, *spaces).has_intentions()


def test_only_what_persists_unexplained_counts_as_an_intention():
    assert has_intentions(acting(person))
    assert [name for name, program in PROGRAMS.items() if has_intentions(acting(program))] == []


def test_real_people_are_told_from_real_programs(samples):
    people = ["human/pusht_keypoints.npz", "human/door.npz"]
    programs = [f"mujoco/{task}_demos.npz" for task in ("hopper", "halfcheetah", "walker2d")]
    programs += ["rllib_json/pendulum_medium_sac_50eps.zip", "rllib_json/cartpole_large.json"]
    assert [f for f in people + programs if has_intentions(tutelage.read(samples / f))] == people


@pytest.fixture
def chosen(monkeypatch, capsys):
    monkeypatch.setattr(choice, "ON_VECTORS", (1000, 300))

    def reason(data, **keywords):
        tutelage.train(data=data, steps=2, **keywords)
        return capsys.readouterr().err

    return reason


def test_without_a_simulator_held_out_errors_decide(chosen):
    assert "Choosing flow, since a plain clone's errors on held-out" in chosen(acting(person))
    assert "Choosing iql" in chosen(acting(PROGRAMS["good and bad"]))
    said = chosen(acting(PROGRAMS["smooth"]))
    assert "Choosing bc" in said
    assert "Trying" not in said


def test_a_person_whose_episodes_often_fail_is_not_cloned(chosen):
    def failing(number, *more):
        return person(number, *more)[0], number % 2

    assert "Choosing iql" in chosen(acting(failing))


def test_a_log_whose_episodes_pass_the_goal_but_end_badly_is_of_mixed_quality(chosen):
    data = tutelage.Dataset(
        tutelage.Episode(e.observations, e.actions, rewards, truncated=True)
        for e, rewards in zip(
            acting(person), [np.arange(150) > 20, np.arange(150) == 20] * 20, strict=True
        )
    )
    assert "Choosing iql" in chosen(data)


def test_uneven_lengths_with_one_reward_a_step_are_no_failures(chosen):
    data = acting(person, episodes=60, steps=300)
    lengths = [300 if number % 20 == 0 else 90 for number in range(60)]
    data = tutelage.Dataset(
        tutelage.Episode(e.observations[: n + 1], e.actions[:n], np.ones(n), terminated=True)
        for e, n in zip(data, lengths, strict=True)
    )
    assert "Choosing iql" in chosen(data, settings={"learner.expectile": 0.8})
    assert "Choosing flow" in chosen(data)


def test_a_clone_of_normalised_actions_is_compared_in_their_units():
    data = acting(PROGRAMS["linear"], episodes=2)
    units = {"action_units": "normalized", "settings": {"action_bounds": [0, 512]}}
    run = tutelage.train(algo="bc", data=data, steps=500, **units)
    found = choice._actions(Checkpoint.find(run.path).policy(), True, data[0])
    assert found == pytest.approx(data[0].actions, abs=0.2)


def test_rewards_that_show_no_level_leave_the_verdict_to_successes():
    zeros = acting(lambda n, seen, *_: (seen[:, 0], 0), episodes=2)
    found = tutelage.Evaluation((1.0, 1.0), (150, 150), 0, (False, False), (1.0, 1.0))
    assert choice._shortfall(found, zeros, 150) == "it succeeds in 0% of 2 episodes"


def test_whoever_shapes_the_policy_gets_a_plain_clone_of_that_shape(chosen):
    assert "Choosing bc" in chosen(acting(person), settings={"policy.window": 2})


class Easy(Detour):
    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | {"is_success": True}


def test_with_a_simulator_a_trial_decides(chosen):
    data = detours("continuous")
    said = chosen(data, env=Detour)
    assert "with flow first, since a plain clone falls short (its return is 0, and the" in said
    assert "then improving with qc" in said
    said = chosen(data, env=Detour, settings={"tuning.episodes": 0})
    assert "with flow first, since a plain clone's errors on held-out" in said
    said = chosen(data, env=Easy)
    assert "Trying a plain clone" in said
    assert "Cloning first" in said


def episode(seen, done):
    return tutelage.Episode(np.float32(seen)[:, None], np.float32(done)[:, None])


WAITS, MOVES = [0] * 40, list(range(1, 21))


@pytest.mark.parametrize(
    ("seen", "done", "idle"),
    [
        ([*WAITS, 0, *MOVES], [*WAITS, *MOVES], 40),
        ([9, 4, *WAITS[2:], 0, *MOVES], [*WAITS, *MOVES], 40),  # The scene comes to rest.
        ([*WAITS, 0, *[9] * 20], [*WAITS, *(n**3 for n in MOVES)], 40),  # It sets off gently.
        ([*WAITS, 5, *MOVES], [*WAITS, *MOVES], 0),  # It answers a signal.
        ([*WAITS[4:], *[5] * 5, *MOVES], [*WAITS, *MOVES], 0),  # And takes a moment to.
        (list(range(61)), [*WAITS, *MOVES], 0),  # It watches something come nearer.
        ([0, *WAITS], WAITS, 0),
        ([0, 0, 0, *MOVES], [0, 0, *MOVES], 0),
    ],
)
def test_a_start_is_idle_only_if_nothing_is_waited_for(seen, done, idle):
    assert idle_start(episode(seen, done)) == idle


def test_jitter_does_not_hide_an_idle_start():
    moving = tutelage.Dataset([episode([0, 0, *MOVES[:-1]], [0, *MOVES[:-1]])])
    assert idle_start(idling(moving, 100, jitter=0.1)[0]) == pytest.approx(101, abs=1)


def test_watching_readings_that_are_all_noise_is_not_idle():
    seen = np.append(np.random.default_rng(0).uniform(0, 0.97, 40), [0.99, 0.5, 0.2])
    assert idle_start(episode(seen, seen[:-1] > 0.97)) == 0
