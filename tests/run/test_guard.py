import itertools
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import toys
from gymnasium.spaces import Box, Dict

import tutelage
from tutelage.collect.guard import Guard, GuardSettings, Trial, TrialSlots
from tutelage.collect.likeness import Likeness
from tutelage.collect.tether import Tether, TetherSettings
from tutelage.config.settings import read_config
from tutelage.core.conform import Layout
from tutelage.nets.normalizer import Normalizer
from tutelage.training.health import LastingWin

SHOWN = np.array([[-1.0], [1]])


class Trials:
    """A Guard on one environment, told by hand how its episodes went."""

    def __init__(self, likeness=None):
        updater = SimpleNamespace(networks=SimpleNamespace(actor=toys.actor(Box(-1, 1, (1,)))))
        self.guard = Guard(GuardSettings(4), updater, 1, 10**6, likeness)
        self.steps = 0

    def play(self, scores, seen=SHOWN):
        """Whether the candidate took charge, and after how many episodes its trial ended."""
        self.steps += 50_000
        before = self.guard.deployed
        for played, score in enumerate(scores, 1):
            number = self.guard.trial_at(self.steps, True).number
            for obs in seen:  # Beside it, an environment that trains and one that resets.
                real, trials = np.array([True, True, False]), np.array([number, 0, number])
                self.guard.watch(np.array([obs, [99], [99]]), real, trials)
            self.guard.finish(number, score, score, self.steps)
            if "guard/trial_mean" in self.guard.take_metrics():
                return self.guard.deployed is not before, played
        pytest.fail("The trial did not end.")


def test_only_a_candidate_that_does_as_well_takes_charge():
    trials = Trials()
    assert trials.play([100, 100, 100, 100]) == (False, 4)
    assert trials.play([100, 10, 100, 100]) == (False, 2)
    assert trials.play([160, 160, 20, 70]) == (False, 3)  # A higher mean, but not a safer one.
    assert trials.play([100, 100, 100, 100]) == (True, 4)
    assert trials.play([120, 118, 119, 121]) == (True, 4)
    assert trials.play([110, 110, 110, 110]) == (False, 1)


def like_the_shown(ending_rate=0.0):
    return Trials(Likeness(Layout(Box(-9, 9, (1,)), "obs"), SHOWN, ending_rate))


def test_without_a_reward_episodes_must_end_when_the_demonstrations_do():
    surviving, finishing = like_the_shown(), like_the_shown(ending_rate=1 / 50)
    for trials in (surviving, finishing):
        trials.play([80] * 4)
    assert [trials.play([55] * 4)[0] for trials in (surviving, finishing)] == [False, True]


def test_without_a_reward_staying_alive_is_not_enough():
    trials, resumed = like_the_shown(), like_the_shown()
    trials.play([80] * 4, SHOWN + 0.5)
    resumed.guard.state, resumed.steps = trials.guard.state, trials.steps
    elsewhere, standing = SHOWN + 1, SHOWN * 0
    candidates = elsewhere, standing, SHOWN + 0.6, SHOWN, SHOWN + 0.15, SHOWN + 0.3
    for guarded in (trials, resumed):
        promoted = [guarded.play([80] * 4, seen)[0] for seen in candidates]
        assert promoted == [False, False, True, True, True, False]  # Leeway does not add up.


def test_the_distance_is_in_shown_deviations_and_leaves_images_out():
    camera, frames = Box(0, 255, (40, 40, 3), np.uint8), np.zeros((2, 40, 40, 3), np.uint8)
    layout = Layout(Dict(camera=camera, joints=Box(-99, 99, (2,))), "obs")
    likeness = Likeness(layout, {"camera": frames, "joints": SHOWN * [10, 0]}, 0)
    likeness.watch({"camera": frames + 255, "joints": SHOWN * [50, 0] + [30, 1]})
    assert likeness.distance() == pytest.approx(((3**2 + 4**2 + 1) / 2) ** 0.5)
    blind = Likeness(Layout(camera, "obs"), frames, 0)
    blind.watch(frames + 255)
    assert blind.distance() == 0


def test_gail_measures_its_trials_and_resumes(here, quick_compiling):
    demos = tutelage.Dataset.from_arrays(SHOWN + 3, SHOWN / 2, terminated=[1, 1])
    config = toys.small("td3") | {"algo": "gail", "guard": {"episodes": 8, "by": "likeness"}}
    clone = {"algo": "bc", "steps": 2, "learner": {"hidden": [16]}}
    config |= {"stages": [clone], "log_every": 8, "steps": 64}
    run = tutelage.train(config, data=demos, env="toys:Bandit-v0")
    assert tutelage.resume(run, steps=128).env_steps == 128
    found = [line["guard/trial_distance"] for line in toys.log(run) if "guard/trial_mean" in line]
    assert len(found) > 1 and all(2 <= distance <= 4.2 for distance in found)


def test_workers_share_a_trial_and_join_it_only_at_an_episodes_start():
    actions = Box(-1, 1, (1,))
    trial = Trial(7, toys.actor(actions), 5)
    assert [trial.share(worker, 3).episodes for worker in range(3)] == [2, 2, 1]
    slots, seen = TrialSlots(toys.blueprint(Box(-1, 1, (2,)), actions), 2), []
    for starting in ([0, 0], [0, 1], [1, 0], [0, 1], [1, 0]):
        slots.admit(trial.share(0, 3), np.array(starting, bool), Normalizer((None,)))
        seen.append(slots.trials.tolist())
    assert seen == [[0, 0], [0, 7], [7, 7], [7, 0], [0, 0]]


def improved(actions, steps, **settings):
    """A run with the plan and the settings that are chosen for a user, and its evaluations."""
    demos = tutelage.Dataset.from_arrays(
        SHOWN, actions, -((actions - SHOWN / 2) ** 2) - 0.01, terminated=[1, 1]
    )
    config = {"evaluation.every": 250, **settings}
    run = tutelage.train(config, data=demos, env="toys:Bandit-v0", steps=steps)
    return run, [line["eval/return_mean"] for line in toys.log(run) if "eval/return_mean" in line]


def bribe(batch):
    """A mistaken reward. It pays most for the worst action, whose return is −1.5² = −2.25."""
    return -10 * batch.action.continuous[:, 0] * batch.obs[:, 0]


def test_the_policy_in_charge_survives_a_learner_that_goes_astray(here):
    misled = {"rewards": {"env": {"weight": 1}, "gail": {"weight": 0}, "bribe": bribe}}
    run, returns = improved(SHOWN / 2, 3000, **misled)
    assert run.metrics["train/return_mean"] < -1.5
    assert min(returns) > -0.01
    assert tutelage.resume(run, steps=3100, settings=misled).evaluation.return_mean > -0.01
    _, unguarded = improved(SHOWN / 2, 3000, **misled, guard={"episodes": 0})
    assert unguarded[0] > -0.01 and unguarded[-1] < -1.5


def test_a_poor_demonstrator_is_beaten(here):
    """Its actions are 0.4 from the best, so it and its clone earn −0.16. No policy in charge earns
    less, but for the clone's own small error, and the last has closed nearly all of the gap."""
    run, returns = improved(SHOWN / 10, 5000)
    assert returns[0] == pytest.approx(-0.16, abs=0.002)
    assert min(returns) > -0.16 - 0.002
    assert returns[-1] > -0.01
    assert run.metrics["guard/promotions"] > 1


def test_failed_demonstrations_are_replayed_but_not_imitated(here):
    seen, taken = np.ones((4, 1)), np.zeros((3, 1))
    tries = [tutelage.Episode(seen, taken, [0, 0, won], truncated=True) for won in (0, 1, 0, 0, 1)]
    run = tutelage.train(data=tries, env="toys:Bandit-v0", steps=8)
    config = read_config(run.path / "config.yaml")
    assert config["tether"]["level"] == 0.85 and len(tutelage.read(config["data"]["sources"])) == 5
    for entry in (config["losses"]["cloning"], config["rewards"]["gail"]):
        assert tutelage.read(entry["data"]["sources"]).returns.tolist() == [1, 1]
    assert tutelage.resume(run, steps=12).env_steps == 12


@pytest.mark.parametrize(
    ("rewards", "ends", "discount"),
    [([1] * 20, False, 0.98), ([-1] * 20, True, 0.99), ([-0.1] * 19 + [100], False, 0.99)],
)
def test_the_horizon_is_short_only_without_a_goal_or_a_rare_prize(rewards, ends, discount, here):
    shown = tutelage.Episode(np.ones((21, 1)), np.zeros((20, 1)), rewards, ends, not ends)
    run = tutelage.train(data=[shown], env="toys:Bandit-v0", steps=8)
    assert read_config(run.path / "config.yaml")["learner"]["discount"] == discount


def test_a_tether_goes_slack_while_episodes_are_good():
    tether, strengths = Tether(TetherSettings(level=5, release_steps=100)), []
    for earned in (4, 6, 8, -3, 10, 5, 5):
        tether.finish(earned, 25)
        strengths.append(tether.strength)
    assert strengths == [1, 0.75, 0.5, 1, 0.75, 0.5, 0.25]


def test_trials_stay_out_of_rollouts(here, quick_compiling):
    """Every episode shows a number of its own, which a reward of ours notes in each rollout. The
    run's recording tells which episodes were trials: no policy sampled their actions."""
    numbers, learned = itertools.count(), []

    class Numbered(toys.Bandit):
        observation_space = Box(0, 1000, (1,))

        def reset(self, **options):
            super().reset(**options)
            self.shown = np.array([next(numbers)], np.float32)
            return self.shown, {}

    def witness(rollout):
        jax.debug.callback(lambda obs: learned.extend(obs[:, 0].tolist()), rollout.obs)
        return 0 * rollout.reward

    config = toys.small("ppo") | {"stages": [{"algo": "bc", "steps": 2, "learner.hidden": [16]}]}
    run = tutelage.train(
        config | {"guard.episodes": 5, "record": True, "steps": 100},
        data=tutelage.Dataset.from_arrays(SHOWN + 1, [0, 1], terminated=[1, 1]),
        env=lambda: Numbered(discrete=True),
        rewards={"witness": witness},
    )
    jax.effects_barrier()
    trials, sampled = set(), set()
    for episode in tutelage.read(run.path / "experience"):
        (trials if episode.log_probs is None else sampled).add(episode.observations[0, 0])
    assert len(trials) + len(sampled) == run.env_steps == 100
    assert len(trials) > 10 and len(set(learned)) >= 3 * 12  # Several trials, between rollouts.
    assert set(learned) <= sampled


def test_a_stage_without_updates_says_how_to_get_some(here, quick_compiling):
    config = {"stages": [{"algo": "bc", "steps": 2}], "algo": "ppo", "steps": 8, "log_every": 1}
    config |= {"data": tutelage.Dataset.from_arrays(SHOWN, [0, 1], terminated=[1, 1]), "envs": 1}
    config |= {"env": lambda: toys.Bandit(discrete=True), "guard.episodes": 8}
    ended = "The stage ended before its first update. "
    assert ended + "Give the run more --steps." in tutelage.train(config).warnings
    stopped = tutelage.train(config, steps=900, callback=lambda line: line["stage"] == 2)
    assert ended + "Resume it to go on." in stopped.warnings


def test_a_guard_needs_a_policy_to_guard(here):
    with pytest.raises(tutelage.InputError, match="Start from --init"):
        tutelage.train(toys.small("td3") | {"guard.episodes": 4}, env="toys:Bandit-v0")


def test_a_discriminator_may_win_while_the_tether_is_slack():
    for strength, warned in ((0, False), (1, True)):
        watch, line = LastingWin("gail", 100), {"gail/accuracy": 1, "tether/strength": strength}
        assert any(watch(steps, line) for steps in range(100)) == warned
