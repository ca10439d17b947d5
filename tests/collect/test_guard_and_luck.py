"""The guard's rules, on policies whose true worth is known."""

from types import SimpleNamespace

import numpy as np
import pytest
import toys
from gymnasium.spaces import Box

from tutelage.collect.guard import Guard, GuardSettings
from tutelage.collect.likeness import Likeness
from tutelage.collect.reach import Reach
from tutelage.collect.record import Record
from tutelage.core.conform import Layout
from tutelage.nets.trained import Networks
from tutelage.store.migrations import migrated


class Arena:
    """A Guard on one environment, whose episodes take one step."""

    def __init__(self, likeness=None, total=10**6, episodes=4, careful=False):
        updater = SimpleNamespace(networks=Networks(toys.actor(Box(-1, 1, (1,)))))
        self.statistics = SimpleNamespace(normalizer=lambda: None)
        settings = GuardSettings(episodes, careful=careful)
        self.guard = Guard(settings, updater, self.statistics, 1, total, likeness)
        self.steps, self.pause = 0, total // 40

    def trial(self, candidate, deployed=None, seen=((0.0,),), cost=1):
        """Each gives a score, or a score and a flag. The answer is whether the candidate was
        deployed, and how many episodes it and the deployed policy played."""
        self.steps += self.pause
        guard, before, played = self.guard, self.guard.deployed, [0, 0]
        while True:
            trial = guard.trial_at(self.steps, True, self.statistics)
            defends = trial.candidate is before and deployed is not None
            played[defends] += 1
            for obs in list(seen) * cost:  # Beside it, one that trains and one that resets.
                real, trials = np.array([True, True, False]), np.array([1, 0, 1]) * trial.number
                guard.watch(np.array([obs, [99], [99]]), real, trials)
            score, flag = np.append(next(deployed if defends else candidate), None)[:2]
            length = int(score) if guard._likeness else 1
            if guard.finish(trial.number, score, length, self.steps, flag):
                self.metrics = guard.take_metrics()
                return guard.deployed is not before, *played


def always(*scores):
    while True:
        yield from scores


def coin(chance, rng):
    while True:
        yield float(rng.random() < chance)


def test_a_record_is_the_mean_and_spread_of_its_episodes():
    one, other = Record().add(1).add(3, True), Record().add(8, True)
    assert one.join(other) == pytest.approx((3, 4, 9 + 1 + 16, 2))
    # The three have a variance of 13, and the means are 6 apart.
    assert other.lead_over(one) == pytest.approx(6 / (13 * (1 + 1 / 2)) ** 0.5)
    assert Record().add(5).lead_over(Record().add(5).add(5)) is None


def test_where_there_is_no_luck_one_round_decides():
    arena = Arena(episodes=8)
    assert arena.trial(always(100)) == (False, 8, 0)
    assert arena.trial(always(100), always(100)) == (True, 8, 0)
    assert arena.trial(always(120), always(100)) == (True, 8, 0)
    assert arena.trial(always(110), always(120))[:2] < (False, 8)  # It cannot be won any more.
    assert arena.trial(always(110), always(120), cost=10**4) == (False, 4, 0)


def test_a_long_lucky_record_does_not_last_where_episodes_are_cheap():
    """Its 40 episodes averaged 0.75, and it is worth 0.4."""
    rng, replaced = np.random.default_rng(0), 0
    for _ in range(20):
        arena = Arena(episodes=8, total=10**5)
        arena.guard.state = arena.guard.state | {"standing": np.array([40, 0.75, 7.5, 0, 1])}
        replaced += arena.trial(coin(0.55, rng), coin(0.4, rng))[0]
    assert replaced >= 15


def test_a_lucky_champion_is_measured_again_and_loses():
    arena = Arena()
    arena.trial(always(1))
    won, its, defended = arena.trial(always(1, 1, 1, 0), always(0, 0, 0, 1))
    assert won and its > 4 and defended > 4


def test_trials_are_as_long_as_the_noise_requires():
    def lengths(noise):
        rng, found = np.random.default_rng(0), []
        for _ in range(30):
            arena = Arena(episodes=8)
            old, new = (iter(rng.normal(mean, noise, 10**4)) for mean in (0, 1))
            arena.trial(old)
            found.append(arena.trial(new, old)[1])
        return np.mean(found)

    assert lengths(0.1) == 8 < lengths(1.5) < lengths(3)


def test_the_better_of_two_lucky_policies_ends_up_deployed():
    """With one round of eight each, the worse would win or tie about one time in five."""
    rng, right = np.random.default_rng(1), 0
    for first, second in [(0.4, 0.7), (0.7, 0.4)] * 50:
        arena = Arena(episodes=8)
        arena.trial(coin(first, rng))
        right += arena.trial(coin(second, rng), coin(first, rng))[0] == (second > first)
    assert right >= 92


def test_a_trial_that_stays_close_ends_with_its_share_of_the_steps_and_the_steadier_wins():
    arena = Arena(total=4000)
    arena.trial(always(90, 110))
    won, its, defended = arena.trial(always(50, 152), always(90, 110), cost=10)
    assert not won and its + defended == 0.05 * 4000 / 10


def test_a_candidate_that_never_succeeds_does_not_displace_one_that_seldom_does():
    arena = Arena(total=4000)
    arena.guard.state = arena.guard.state | {"standing": np.array([24, 1, 0, 2, 1])}
    assert not arena.trial(always((1, False)), always((1, False)), cost=50)[0]


def test_a_careful_guard_ends_a_trial_at_the_first_fall():
    played = {}
    for careful in (True, False):
        arena = Arena(episodes=8, careful=careful)
        arena.trial(always(1000, 1010))
        won, played[careful], _ = arena.trial(always(100), always(1000, 1010))
        assert not won
    assert played[True] == 1 < played[False]


def test_successes_count_before_returns():
    arena = Arena()
    arena.trial(always((100, False)))
    assert arena.trial(always((101, False)), always((100, False)))[0]
    assert arena.trial(always((1, True)), always((101, False)))[0]
    assert not arena.trial(always((999, False)), always((1, True)))[0]
    assert arena.metrics["guard/champion_success_rate"] == 1
    assert not arena.trial(always((0, True)), always((1, True)))[0]
    arena.guard.ignores_scores = True
    assert arena.trial(always((0, True)), always((1, True)))[0]


@pytest.mark.parametrize(("finished", "won"), [([900, 900, 900], True), ([900], False)])
def test_the_end_of_the_run_decides_a_trial_by_what_is_known(finished, won):
    arena = Arena()
    arena.trial(always(10))
    before = arena.guard.deployed
    number = arena.guard.trial_at(999_000, True, arena.statistics).number
    for score in finished:
        arena.guard.finish(number, score, 1, 999_000)
    arena.guard.end()
    assert (arena.guard.deployed is not before) == won


@pytest.mark.parametrize("flag", [None, False])
def test_a_guard_of_an_earlier_release_keeps_its_mark_unless_it_meets_a_flag(flag):
    arena = Arena()
    old = {"guard.record": np.array([99.0, 101, 99, 101])}
    standing = migrated(old, {}, 1)["guard.standing"]
    assert standing[[0, 1, 2, 4]].tolist() == [4, 100, 4, 101]
    arena.guard.state = arena.guard.state | {"standing": standing}
    arena.trial(always((50, flag)), cost=10**4)
    assert arena.metrics["guard/champion_mean"] == (100 if flag is None else 50)


def test_the_reach_grows_slowly_and_a_crash_cuts_it():
    reach, deployed = Reach(0.5), Record().add(1000).add(1000)
    for _ in range(10):
        reach.adapt(Record().add(1000), deployed)
    assert reach.share == pytest.approx(0.5 * np.exp(0.3))
    reach.adapt(Record().add(0), deployed)
    assert reach.share == pytest.approx(0.5 * np.exp(0.3 + 0.03 - 4))


SHOWN = np.array([[-1.0], [1]])


def like_the_shown(ending_rate=0.0):
    return Arena(Likeness(Layout(Box(-9, 9, (1,)), "obs"), SHOWN, ending_rate))


def test_without_a_reward_episodes_must_end_when_the_demonstrations_do():
    arenas = like_the_shown(), like_the_shown(ending_rate=1 / 50)
    for arena in arenas:
        arena.trial(always(80), seen=SHOWN)
    assert [arena.trial(always(55), always(80), SHOWN)[0] for arena in arenas] == [False, True]


def test_without_a_reward_staying_alive_is_not_enough():
    arena, resumed = like_the_shown(), like_the_shown()
    arena.trial(always(80), seen=SHOWN + 0.5)
    resumed.guard.state, resumed.steps = arena.guard.state, arena.steps
    elsewhere, standing = SHOWN + 1, SHOWN * 0
    candidates = elsewhere, standing, SHOWN + 0.6, SHOWN, SHOWN + 0.15, SHOWN + 0.3
    for guarded in (arena, resumed):
        promoted = [guarded.trial(always(80), seen=seen)[0] for seen in candidates]
        assert promoted == [False, False, True, True, True, False]  # Leeway does not add up.
