import itertools

import gymnasium
import jax
import numpy as np
import pytest
import toys
from gymnasium.spaces import Box, Dict

import tutelage
from tutelage.collect.likeness import Likeness
from tutelage.collect.overruling import Trial, TrialSlots
from tutelage.collect.tether import Tether, TetherSettings
from tutelage.config.combining import read_config
from tutelage.core.conform import Layout
from tutelage.nets.normalizer import Normalizer
from tutelage.training.health import LastingWin

SHOWN = np.array([[-1.0], [1]])


def test_the_distance_is_in_shown_deviations_and_an_image_weighs_as_much_as_the_vectors():
    # Half of the cells vary by ±20, so that all share the variance 200.
    camera, frames = Box(0, 255, (40, 40, 3), np.uint8), np.zeros((2, 40, 40, 3), np.uint8)
    frames[1, :20] = 40
    layout = Layout(Dict(camera=camera, joints=Box(-99, 99, (2,))), "obs")
    likeness = Likeness(layout, {"camera": frames, "joints": SHOWN * [10, 0]}, 0)
    likeness.watch({"camera": frames + 30, "joints": SHOWN * [50, 0] + [30, 1]})
    assert likeness.distance() == pytest.approx((((3**2 + 4**2 + 1) / 2 + 30**2 / 200) / 2) ** 0.5)
    alone = Likeness(Layout(camera, "obs"), frames, 0)
    alone.watch(frames[:0])
    alone.watch(frames[::-1])
    assert alone.distance() == 0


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
    trial = Trial(7, toys.actor(actions), Normalizer((None,)), 5)
    assert [trial.share(worker, 3).episodes for worker in range(3)] == [2, 2, 1]
    slots, seen = (
        TrialSlots(toys.blueprint(Box(-1, 1, (2,)), actions), 2, np.random.default_rng(0)),
        [],
    )
    for starting in ([0, 0], [0, 1], [1, 0], [0, 1], [1, 0]):
        slots.admit(trial.share(0, 3), np.array(starting, bool))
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
    assert len(tutelage.read(config["data"]["sources"])) == 5
    # The two that won may have been lucky. The mean of all, less two standard errors, is sure.
    sure = config["tether"]["level"] - config["tether"]["error"]
    assert config["tether"]["level"] == 0.85
    assert sure == pytest.approx(0.4 - 2 * (0.3 / 5) ** 0.5, abs=1e-3)
    for entry in (config["losses"]["cloning"], config["rewards"]["gail"]):
        assert tutelage.read(entry["data"]["sources"]).returns.tolist() == [1, 1]
    assert tutelage.resume(run, steps=12).env_steps == 12


@pytest.mark.parametrize(
    ("rewards", "ends", "discount"),
    [
        ([1] * 300, False, 0.98),
        ([-1] * 20, True, 0.98),
        ([-1] * 300, True, 0.99),
        ([0] * 299 + [100], False, 0.99),
        (([0] * 74 + [1]) * 4, False, 0.987),
    ],
)
def test_the_horizon_reaches_to_the_goal_or_the_next_prize(rewards, ends, discount, here):
    steps = len(rewards)
    shown = tutelage.Episode(np.ones((steps + 1, 1)), np.zeros((steps, 1)), rewards, ends, not ends)
    run = tutelage.train(data=[shown], env="toys:Bandit-v0", steps=8)
    assert read_config(run.path / "config.yaml")["learner"]["discount"] == discount


def test_a_tether_goes_slack_while_episodes_are_good():
    tether, strengths = Tether(TetherSettings(level=5, release_steps=100), 1000), []
    for earned in (4, 6, 8, -30, 40, 5, 5):
        tether.finish(earned, 25)
        strengths.append(tether.strength)
    # After the fall their mean is −3, and its standard error 9, so that may have been luck.
    assert strengths == [1, 0.75, 0.5, 0.25, 0, 0, 0]
    for _ in range(10):
        tether.finish(4, 25)
    assert tether.strength == 1


def test_a_tether_goes_slack_slowly_where_its_level_may_be_luck():
    for earned, strength in ((5, 0.4), (3, 0.8), (1.9, 1)):
        tether = Tether(TetherSettings(level=5, error=3, release_steps=100), 1000)
        tether.finish(earned, 60)
        assert tether.strength == pytest.approx(strength)


def test_a_tether_remembers_a_trial_that_came_before_any_training_episode():
    tether, resumed = (Tether(TetherSettings(level=5, release_steps=100), 1000) for _ in range(2))
    tether.hear_of_trial(6)
    resumed.state = tether.state
    for earned in (3, -1, 2):
        resumed.finish(earned, 25)
    assert resumed.strength == 0.25


def test_a_careful_learner_is_released_no_further_than_its_reach():
    tether = Tether(TetherSettings(level=5, release_steps=100), 1000)
    tether.finish(9, 500, reach=0.25)
    assert tether.strength == 0.75


def test_a_tether_allows_for_what_exploration_costs():
    tether = Tether(TetherSettings(level=5, release_steps=100), 1000)
    for _ in range(10):
        tether.finish(2, 25)
    tether.hear_of_trial(6)
    tether.finish(2, 25)
    assert tether.strength == 0.75
    for _ in range(4):  # A collapse still tightens it.
        tether.finish(-9, 25)
    assert tether.strength == 1
    tether.knows_level = False
    tether.finish(-9, 100)
    assert tether.strength == pytest.approx(0.9)


@pytest.mark.parametrize("algo", ["td3", "ppo"])
def test_a_careful_guard_protects_training_from_a_learner_that_goes_astray(algo, here):
    """Its episodes earn 1 at best, and −1.25 where the bribe leads."""
    demos = tutelage.Dataset.from_arrays(SHOWN, SHOWN / 2, [1, 1], terminated=[1, 1])
    config = {
        "algo": algo,
        "stages": [{"algo": "bc", "steps": 500}],
        "env": lambda: gymnasium.wrappers.TransformReward(toys.Bandit(), lambda r: r + 1),
        "rewards": {"bribe": bribe},
        "steps": 4000,
        "log_every": 400,
        "guard.episodes": 4,
    } | ({"learner.rollout_steps": 16} if algo == "ppo" else {})
    lowest = []
    for careful in (True, False):
        run = tutelage.train(config | {"guard.careful": careful}, data=demos)
        lowest.append(min(line.get("train/return_mean", 1) for line in toys.log(run)))
    assert lowest[0] > 0.9 and lowest[1] < 0


def test_a_careful_guard_still_lets_a_poor_demonstrator_be_beaten(here):
    run, returns = improved(SHOWN / 10, 5000, guard={"careful": True})
    assert returns[-1] > -0.03 and run.improvement.verdict == "better"
    assert tutelage.resume(run, steps=5100).metrics["guard/reach"] > 0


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
