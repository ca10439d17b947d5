"""Environments whose agents come, go and decide at their own times."""

import gymnasium
import numpy as np
import pytest
import untrained
from agent_toys import Carts, Tagged
from gymnasium import spaces
from PIL import Image

import tutelage
from tutelage import InputError, RunError
from tutelage.envs.agents import backend
from tutelage.envs.controllers import Controller, random_controller
from tutelage.envs.episodes import collect_episodes
from tutelage.envs.make import EnvSettings
from tutelage.envs.notices import Notices
from tutelage.envs.rules import first_env, rules_of
from tutelage.envs.stepper import Stepper
from tutelage.judge.greedy import greedy_controller
from tutelage.judge.rollouts import roll_out
from tutelage.judge.workers import Workers, local_judges


class Scripted:
    """After the reset, each step gives the next of `steps`, and then the last again and again."""

    possible_agents = ("a", "b")

    def __init__(self, *steps, first=None):
        self.steps, self.given = steps, []
        self.first = {"a": [0], "b": [0]} if first is None else first

    def observation_space(self, agent):
        return spaces.Box(-9, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None):
        self.agents, self.tick = ["a", "b"], 0
        return self.first, {}

    def step(self, actions):
        self.given.append(sorted(actions))
        now = self.steps[min(self.tick, len(self.steps) - 1)]
        self.agents, self.tick = now.get("agents", self.agents), self.tick + 1
        parts = ("obs", "rewards", "terminated", "truncated", "infos")
        return now.get("whole", tuple(now.get(part, {}) for part in parts))


def changed(kind, **attributes):
    return type(kind.__name__, (kind,), attributes)


def assert_one_life(episode):
    agent, number, step = episode.observations.T
    assert len(set(agent)) == len(set(number)) == 1
    assert step.tolist() == list(range(Tagged.length(number[0]) + 1))
    assert episode.rewards.tolist() == [agent[0] + 1] * len(episode)
    assert episode.terminated == Tagged.terminates(number[0]) != episode.truncated


@pytest.mark.parametrize("rates", [(1, 2, 3), (3,)])
def test_every_outcome_belongs_to_the_pending_decision_of_its_slot(rates):
    with Stepper(EnvSettings(Tagged, {"rates": rates}), 2) as stepper:
        assert (stepper.has_agents, stepper.agents) == (True, len(rates))
        assert stepper.count == 2 * len(rates)
        stepper.reset(0)
        pending, going_on, numbers = {}, {}, []
        for _ in range(300):
            view = stepper.view
            for slot, obs in going_on.items():
                assert view.deciding[slot] and (view.obs[slot] == obs).all()
            for slot in np.flatnonzero(view.deciding):
                assert slot not in pending and view.obs[slot, 0] == slot % len(rates)
                pending[slot] = view.obs[slot]
                if slot not in going_on:
                    assert view.obs[slot, 2] == 0
                    numbers.append(view.obs[slot, 1])
            after, reward, terminated, truncated, real, _ = stepper.step(
                np.zeros(stepper.count, int)
            )
            assert not (reward[~real].any() or terminated[~real].any() or truncated[~real].any())
            going_on = {}
            for slot in np.flatnonzero(real):
                _, number, step = after.obs[slot]
                assert (after.obs[slot] - pending.pop(slot)).tolist() == [0, 0, 1]
                assert reward[slot] == rates[slot % len(rates)]
                assert (terminated | truncated)[slot] == (step == Tagged.length(number))
                if step < Tagged.length(number):
                    going_on[slot] = after.obs[slot]
        assert len(set(numbers)) == len(numbers) > 30  # No copy or reset repeats a seed.


@pytest.mark.parametrize("continuous", [False, True])
def test_episodes_hold_the_actions_that_their_agent_took(continuous):
    with Stepper(EnvSettings(Tagged, {"continuous": continuous})) as stepper:
        episodes = list(
            collect_episodes(stepper, random_controller(stepper.actions, 0), 40, seed=0)
        )
        taken = first_env(stepper).unwrapped.taken
    assert len(episodes) == 40
    for episode in episodes:
        assert_one_life(episode)
        number = int(episode.observations[0, 1])
        assert np.array_equal(episode.actions, [taken[number, t] for t in range(len(episode))])


def test_the_episodes_that_start_first_count_and_only_deciding_agents_are_asked():
    asked = []

    def policy(obs):
        asked.append(tuple(obs.tolist()))
        return 0

    result = tutelage.evaluate(policy, env="agent_toys:Tagged", episodes=25)
    assert len(set(asked)) == len(asked)
    starts = [(agent, number) for agent, number, step in asked if step == 0]
    assert len(starts) > 25
    assert result.lengths == tuple(Tagged.length(number) for _, number in starts[:25])
    assert result.returns == tuple((a + 1) * Tagged.length(number) for a, number in starts[:25])


def test_a_player_is_told_of_an_episode_at_its_first_decision():
    told, seeds = np.zeros(3, bool), []

    def begin(fresh, given):
        told[:] = fresh
        seeds.extend(given[fresh])

    def act(view):
        assert (told == view.deciding & (view.obs[:, 2] == 0)).all()
        told[:] = False
        return np.zeros(3, int)

    with Stepper(EnvSettings(Tagged)) as stepper:
        roll_out(stepper, Controller(act, begin), 20, seed=0)
    assert len(set(seeds)) == len(seeds) >= 20


def test_an_evaluation_does_not_depend_on_copies_or_workers():
    settings, cart = EnvSettings("agent_toys:Carts"), gymnasium.make("CartPole-v1")
    trained = untrained.policy(cart.observation_space, cart.action_space)
    results = [tutelage.evaluate(tutelage.Policy(trained), env=Carts, episodes=8, seed=5)]
    for copies in (1, 3):
        with Stepper(settings, copies) as stepper:
            results.append(roll_out(stepper, greedy_controller(trained), 8, seed=5))
    with Workers(local_judges(settings, 2, 3, 60), settings.name, Notices()) as workers:
        for _ in range(2):
            workers.start(trained, 8, seed=5)
            results.append(workers.result(wait=True))
    assert len(set(results)) == 1 and results[0].returns == results[0].lengths


@pytest.mark.parametrize("policy", ["random", lambda obs: int(obs[2]) % 3])
def test_a_recording_has_one_episode_for_each_life(policy, here):
    result = tutelage.record(env="agent_toys:Tagged", policy=policy, episodes=12, out="demos")
    demos = tutelage.read("demos")
    assert len(demos) == result.episodes == 12
    for episode in demos:
        assert_one_life(episode)
        assert policy == "random" or episode.actions.tolist() == [*[0, 1, 2] * 3][: len(episode)]


class MaskedInInfo(Tagged):
    """Only the action `step % 3` is allowed, and none after the end."""

    def mask(self, obs):
        return (np.arange(3) == obs[2] % 3) & (obs[2] < self.length(obs[1]))

    def masked(self, obs):
        return obs, {agent: {"action_mask": self.mask(each)} for agent, each in obs.items()}

    def reset(self, seed=None):
        return self.masked(super().reset(seed)[0])

    def step(self, actions):
        obs, *outcome, _ = super().step(actions)
        obs, infos = self.masked(obs)
        return obs, *outcome, infos


class MaskedInObservation(MaskedInInfo):
    def observation_space(self, agent):
        return spaces.Dict(tag=spaces.Box(0, 2**24, (3,)), action_mask=spaces.MultiBinary(3))

    def masked(self, obs):
        return {a: {"tag": each, "action_mask": self.mask(each)} for a, each in obs.items()}, {}


@pytest.mark.parametrize("env", [MaskedInInfo, MaskedInObservation])
def test_masks_are_obeyed_and_recorded(env, here):
    tutelage.record(env=env, policy="random", episodes=12, out="demos")
    for episode in tutelage.read("demos"):
        allowed = np.arange(len(episode)) % 3
        assert np.array_equal(episode.actions, allowed)
        assert np.array_equal(episode.action_masks[:-1], np.eye(3)[allowed])


def test_agents_may_start_late_and_terminate_without_an_observation():
    env = Scripted(
        {"obs": {"b": [1]}, "rewards": {"a": 100, "b": 100}},
        {"rewards": {"b": 1}},
        {"obs": {"a": [2]}, "rewards": {"b": 2}, "terminated": {"b": True}, "agents": ["a"]},
        {"obs": {"a": [3], "b": [9]}, "rewards": {"b": 100}, "terminated": {"b": True}},
        {"obs": {"a": [4]}, "rewards": {"a": 5}, "truncated": {"a": True}, "agents": []},
        first={},
    )
    with Stepper(EnvSettings(lambda: env)) as stepper:
        b, a = collect_episodes(stepper, random_controller(stepper.actions, 0), 2, seed=0)
    assert env.given == [[], ["b"], [], ["a"], ["a"]]
    assert (b.observations.tolist(), b.rewards.tolist(), b.terminated) == ([[1], [1]], [3], True)
    assert (a.observations.tolist(), a.rewards.tolist()) == ([[2], [3], [4]], [0, 5])


@pytest.mark.parametrize(("first", "starts"), [({"a": [0], "b": [0]}, 0), ({"a": [0]}, 1)])
def test_endless_episodes_are_cut_and_reset_if_all_are_cut_together(first, starts):
    def make():
        return Scripted({"obs": {"a": [1], "b": [1]}}, first=first)

    warnings = []
    with Stepper(EnvSettings(make, default_time_limit=4), warn=warnings.append) as stepper:
        episodes = list(collect_episodes(stepper, random_controller(stepper.actions, 0), 4, seed=0))
    assert [(len(each), each.truncated) for each in episodes] == [(4, True)] * 4
    assert episodes[-1].observations[0] == starts
    assert len(warnings) == 1 and "after 4 decisions" in warnings[0]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"agents": ["a"]}, "'b' left its `agents` without being terminated or truncated"),
        ({"truncated": {"b": True}}, "truncated the agent 'b' without an observation"),
        ({"obs": {"c": [0]}}, "'c' is in the observations .* not in its `possible_agents`"),
        ({"agents": ["a", "b", "c"]}, "'c' is in its `agents`"),
        ({"agents": None}, "has no `agents`"),
        ({"obs": {"b": [0, 0]}}, "agent 'b', observation has the shape"),
        ({"obs": {"b": [np.nan]}}, "for the agent 'b' in copy 0"),
        ({"obs": {"b": [0]}, "rewards": {"b": np.inf}}, "for the agent 'b' in copy 0"),
        ({"rewards": {"a": None}}, "None as the reward of 'a'"),
        ({"rewards": 1.0}, "float as its rewards"),
        ({"whole": ({}, {}, {}, {})}, "gave 4 values"),
        ({"whole": None}, "`step` gave None"),
        ({"obs": {"a": [0]}, "infos": {"a": {"action_mask": [0, 0]}}}, "forbids every choice"),
        ({"obs": {"a": [0]}}, "'b' has had no observation for 50 steps"),
        ({"terminated": {"a": True, "b": True}}, "no agent has decided for 50 steps"),
    ],
)
def test_a_bad_step_is_named(step, message, monkeypatch):
    monkeypatch.setattr(backend, "LONGEST_WAIT", 50)
    with pytest.raises(RunError, match=rf"failed at step \d+: .*{message}"):
        tutelage.evaluate("random", env=lambda: Scripted(step), episodes=3)


def test_resets_in_which_nobody_ever_decides_do_not_hang(monkeypatch):
    monkeypatch.setattr(backend, "LONGEST_WAIT", 50)
    with pytest.raises(RunError, match="no agent has decided"):
        tutelage.evaluate("random", env=lambda: Scripted({"agents": []}, first={}))


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (
            changed(Scripted, action_space=lambda _, agent: spaces.Discrete(2 + (agent == "b"))),
            {},
            r"share one policy.*'a' has Discrete\(2\), and 'b' has Discrete\(3\)",
        ),
        (changed(Scripted, observation_space=lambda *_: 3), {}, "as the observation_space of 'a'"),
        (changed(Scripted, action_space=None), {}, r"no method action_space\(agent\)"),
        (changed(Scripted, possible_agents=[]), {}, "as its possible_agents"),
        (changed(Scripted, possible_agents=["a", "a"]), {}, "once each"),
        (changed(Scripted, agent_iter=None), {}, "parallel_env"),
        (Tagged(), {}, "a function that makes a new one"),
        (Tagged, {"env.wrappers": ["FlattenObservation"]}, "is for a gymnasium.Env"),
    ],
)
def test_an_unusable_environment_is_refused(env, settings, message):
    with pytest.raises(InputError, match=message):
        tutelage.evaluate("random", env=env, settings=settings)


def test_a_policy_with_a_reset_needs_a_single_agent():
    class Counting:
        resets = 0

        def reset(self):
            self.resets += 1

        def act(self, obs):
            return 0

    with pytest.raises(InputError, match=r"has a `reset`.*3 agents"):
        tutelage.evaluate(Counting(), env=Tagged)
    tutelage.evaluate(policy := Counting(), env=lambda: Tagged(rates=(2,)), episodes=5)
    assert policy.resets == 5


def test_a_stepper_with_agents_does_what_a_run_asks_of_it():
    def faster(env):
        env.rates = dict.fromkeys(env.rates, 1)
        return env

    closed = []
    closing = changed(Tagged, close=lambda env: closed.append(env))
    with Stepper(EnvSettings(closing, wrappers=[faster]), 2) as stepper:
        rules = rules_of(stepper)
        assert (rules.time_limit, rules.registered, stepper.follows_seed) == (None, False, False)
        stepper.renew()
        assert (stepper.count, len(closed)) == (3, 2)
        stepper.reset(0)
        assert stepper.step(np.zeros(3, int)).real.all()
    assert len(closed) == 3
    with pytest.raises(InputError, match=r"env\.pool=false"):
        Stepper(EnvSettings(Tagged), 2, pooled=True)
    only = Tagged()
    with pytest.raises(InputError, match="the same environment twice"):
        Stepper(EnvSettings(lambda: only), 2).require_all_copies()


def test_agents_can_be_filmed_but_not_controlled_by_keyboard(here):
    class Drawn(Tagged):
        def __init__(self, render_mode=None):
            super().__init__()
            self.metadata, self.render_mode = {"render_modes": ["rgb_array"]}, render_mode

        def render(self):
            return np.full((8, 8, 3), 40 * self.tick % 256, np.uint8)

    filmed = tutelage.evaluate("random", env=Drawn, episodes=3, video="agents.gif")
    assert filmed == tutelage.evaluate("random", env=Drawn, episodes=3)
    with Image.open("agents.gif") as film:
        assert film.n_frames == max(filmed.returns)  # A return is the ticks of its episode.
    with pytest.raises(InputError, match="draws no frames"):
        tutelage.evaluate("random", env=Tagged, video="none.gif")
    with pytest.raises(InputError, match="keyboard cannot control"):
        tutelage.record(env=Drawn, policy="keyboard", episodes=1, out="demos")
