"""EnvPool and environments written in JAX give the transitions that plain copies do."""

import runpy
from pathlib import Path

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from gymnasium.envs.registration import EnvSpec
from gymnasium.experimental.functional import FuncEnv
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

import tutelage
from tutelage.envs.make import EnvSettings
from tutelage.envs.stepper import Stepper

CartPole = runpy.run_path(str(Path(__file__).parents[2] / "examples/jax_cartpole.py"))["CartPole"]
CARTPOLES = {
    "copies": (EnvSettings("CartPole-v1", {"max_episode_steps": 12}), False),
    "pool": (EnvSettings("CartPole-v1", {"max_episode_steps": 12}), True),
    "jax": (EnvSettings(CartPole, default_time_limit=12), False),
}


def physics(observation, action):
    env = gymnasium.make("CartPole-v1").unwrapped
    env.state = observation.astype(float)
    return env.step(int(action))


@pytest.mark.parametrize("kind", CARTPOLES)
def test_an_end_keeps_its_final_observation_and_a_reset_is_no_step(kind):
    settings, pooled = CARTPOLES[kind]
    with Stepper(settings, 2, pooled) as stepper:
        assert stepper.is_compiled == (kind == "jax")
        stepper.reset(3)
        start, ends = stepper.view.obs, [[], []]
        for step in range(1, 25):
            before, actions = stepper.view.obs, np.array([1, step % 2])  # One falls, one lasts.
            outcome = stepper.step(actions)
            assert outcome.real.all() and outcome.reward.tolist() == [1, 1]
            for env in range(2):
                after, _, fallen, *_ = physics(before[env], actions[env])
                assert outcome.view.obs[env] == pytest.approx(after, abs=1e-5)
                assert outcome.terminated[env] == fallen
                if fallen or outcome.truncated[env]:
                    ends[env].append((step, bool(fallen)))
                    assert abs(stepper.view.obs[env]).max() <= 0.05
                else:
                    assert (stepper.view.obs[env] == outcome.view.obs[env]).all()
        assert [fallen for _, fallen in ends[0]] == [True, True]
        assert ends[1] == [(12, False), (24, False)]
        for seed, same in ((3, True), (4, False)):
            stepper.reset(seed)
            assert (stepper.view.obs == start).all() == same


def test_a_learner_trains_in_the_pool_and_is_evaluated_in_gymnasiums_own(here):
    run = tutelage.train({"env.pool": True}, algo="ppo", env="CartPole-v1", steps=20_000)
    assert run.evaluation.return_mean > 200
    with pytest.raises(tutelage.InputError, match=r"cannot stand in for toys.*env\.pool=false"):
        tutelage.train({"env.pool": True}, algo="ppo", env="toys:Bandit-v0")


class Turns(gymnasium.Env):
    """Only the choice with the number of the step is allowed. Its observation has no mask."""

    observation_space, action_space = Dict(time=Discrete(3)), Discrete(3)

    def reset(self, *, seed=None, options=None):
        return {"time": 0}, {"action_mask": np.array([True, False, False])}


class TurnsPool:
    """As EnvPool, it gives rows only for the copies that it resets. Copy 1 ends after a step."""

    def __init__(self, place):
        self.place, self.time, self.close = place, np.zeros(2, int), lambda: None

    def reset(self, copies=(0, 1)):
        self.time[list(copies)] = 0
        return self.shown(self.time[list(copies)])

    def step(self, actions):
        self.time += 1
        obs, info = self.shown(self.time.copy())
        return obs, np.zeros(2), np.array([False, True]), np.zeros(2, bool), info

    def shown(self, time):
        masks = np.eye(3, dtype=bool)[time]
        if self.place == "observation":
            return {"time": time, "action_mask": masks}, {}
        return {"time": time}, {self.place: masks}


def pooled_turns(place, monkeypatch):
    held = {"action_mask": MultiBinary(3)} if place == "observation" else {}
    monkeypatch.setattr(Turns, "observation_space", Dict(time=Discrete(3), **held))
    monkeypatch.setitem(gymnasium.registry, "Turns-v0", EnvSpec("Turns-v0", Turns))
    monkeypatch.setattr("envpool.make_gymnasium", lambda *_, **__: TurnsPool(place))
    return Stepper(EnvSettings("Turns-v0"), 2, pooled=True)


@pytest.mark.parametrize("place", ["action_mask", "legal_action_mask", "observation"])
def test_a_pools_masks_are_obeyed_also_after_one_copy_is_reset(place, monkeypatch):
    with pooled_turns(place, monkeypatch) as stepper:
        stepper.reset(0)
        assert stepper.view.mask.tolist() == [[1, 0, 0], [1, 0, 0]]
        outcome = stepper.step(np.zeros(2, int))
        assert stepper.view.mask.tolist() == [[0, 1, 0], [1, 0, 0]]
        assert stepper.view.obs["time"].tolist() == [1, 0]
        assert outcome.view.mask.tolist() == [[0, 1, 0], [0, 1, 0]]


def test_a_pool_is_refused_if_only_gymnasiums_version_has_masks(monkeypatch):
    with pytest.raises(tutelage.InputError, match=r"gives action masks.*env\.pool=false"):
        pooled_turns("no_mask", monkeypatch)


def pool(**options):
    import envpool

    return envpool.make_gymnasium("CartPole-v1", num_envs=4, **options)


@pytest.mark.filterwarnings("error")
def test_a_factorys_pool_is_a_vector_environment_that_heeds_the_seed(here, quick_compiling):
    def record(seed, out):
        env = {"id": pool, "kwargs": {"max_episode_steps": 15}}
        tutelage.record(env=env, policy="random", episodes=14, seed=seed, out=out)
        return list(tutelage.read(out))

    episodes = record(0, "first")
    assert len(episodes) == 14 and {episode.terminated for episode in episodes} == {True, False}
    for episode in episodes:
        assert abs(episode.observations[0]).max() <= 0.05 and (episode.rewards == 1).all()
        assert episode.terminated or len(episode) == 15
        for step, action in enumerate(episode.actions):
            after = physics(episode.observations[step], action)[0]
            assert episode.observations[step + 1] == pytest.approx(after, abs=1e-5)
    for seed, same in ((0, True), (1, False)):
        start = record(seed, f"seed-{seed}")[0].observations[0]
        assert (start == episodes[0].observations[0]).all() == same

    run = tutelage.train(algo="pg", env=pool, data="first", steps=300)
    again = tutelage.evaluate(run, env=pool, episodes=10, seed=500_000)
    assert run.env_steps == 300 and again == run.evaluation


def test_what_a_factorys_pool_cannot_do_is_refused(here):
    with pytest.raises(tutelage.InputError, match="Leave batch_size out"):
        tutelage.evaluate("random", env=lambda: pool(batch_size=2))
    with pytest.raises(tutelage.InputError, match="is a vector environment"):
        tutelage.evaluate("random", env=pool, video="film.gif")


class Counting(FuncEnv):
    """It counts to 3, pays the action, and forbids the first of its choices 5, 6 and 7."""

    observation_space = Dict(count=Box(0, 3, (1,)), odd=Discrete(2))

    def __init__(self, discrete=True, breaks_at=-1):
        self.action_space = Discrete(3, start=5) if discrete else Box(10, 30, (1,))
        self.breaks_at = breaks_at

    def initial(self, rng):
        return 0

    def transition(self, state, action, rng):
        return state + 1

    def observation(self, state, rng):
        return {"odd": state % 2, "count": jnp.array([state], float)}

    def reward(self, state, action, next_state, rng):
        return jnp.where(next_state == self.breaks_at, jnp.nan, jnp.sum(action))

    def terminal(self, state, rng):
        return state == 3

    def state_info(self, state):
        return {"action_mask": jnp.array([False, True, True])}

    def transition_info(self, state, action, next_state):
        return self.state_info(next_state)


def test_an_environment_in_jax_may_give_its_mask_under_any_usual_name(monkeypatch):
    legal = {"legal_action_mask": jnp.array([False, False, True])}
    monkeypatch.setattr(Counting, "state_info", lambda self, state: legal)
    with Stepper(EnvSettings(lambda: Counting(discrete=True)), 2) as stepper:
        stepper.reset(0)
        assert stepper.is_compiled and stepper.view.mask.tolist() == [[0, 0, 1]] * 2


@pytest.mark.parametrize("algo", ["dqn", "td3"])
def test_a_compiled_loop_stores_real_steps_in_the_environments_units(algo, here, quick_compiling):
    config = toys.small(algo) | {"learner.buffer_size": 500, "learner.warmup_steps": 64}
    run = tutelage.train(config, env=lambda: Counting(discrete=algo == "dqn"), steps=131)
    run = tutelage.resume(run, steps=150, settings={"env": lambda: Counting(algo == "dqn")})
    rows = {name.removeprefix("replay."): column for name, column in toys.arrays(run).items()}
    count, after = rows["rows.obs.count"][:, 0], rows["rows.next_obs.count"][:, 0]
    assert len(count) == run.env_steps == 150 and run.updates > 0
    assert (after == count + 1).all() and (rows["rows.terminated"] == (after == 3)).all()
    linked = np.flatnonzero(rows["ahead"])
    assert len(linked) > 90 and (count[linked + rows["ahead"][linked]] == after[linked]).all()
    assert run.metrics["train/length_mean"] == 3
    if algo == "dqn":
        assert set(rows["rows.reward"][:64]) == set(rows["rows.reward"]) == {6, 7}
    else:
        played = 20 + 10 * rows["rows.action.continuous"][:, 0]
        assert rows["rows.reward"] == pytest.approx(played) and np.ptp(played[:64]) > 15


def test_a_nan_inside_the_loop_is_named_with_its_step(here, quick_compiling):
    with pytest.raises(tutelage.RunError, match=r"failed at step 2 of each .* reward"):
        tutelage.train(toys.small("ppo"), env=lambda: Counting(breaks_at=2))


def test_what_cannot_be_compiled_is_stepped_like_any_environment():
    class Branching(Counting):
        def terminal(self, state, rng):
            return bool(state == 3)

    wrapped = EnvSettings(CartPole, wrappers=[{"name": "TransformReward", "func": lambda r: -r}])
    for settings, reward in ((EnvSettings(Branching, {"discrete": False}), 10), (wrapped, -1)):
        with Stepper(settings) as stepper:
            stepper.reset(0)
            action = np.array([[10.0]] if reward > 0 else [1])
            assert not stepper.is_compiled and stepper.step(action).reward == reward


def test_a_class_of_the_users_is_not_mistaken_for_gymnasiums_of_that_name(here):
    (here / "my_poles.py").write_text("from toys import Bandit as CartPole")
    with Stepper(EnvSettings("my_poles:CartPole")) as stepper:
        assert stepper.observations.space == toys.Bandit.observation_space
