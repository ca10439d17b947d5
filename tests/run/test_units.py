"""The units that a user works in do not change what is learned."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import tutelage
from tutelage import InputError
from tutelage.maths.reward_units import RewardMeter, RewardUnits

pytestmark = pytest.mark.usefixtures("here")


class Units:
    """Each quantity is `offset + scale × x`, for an x of about 1."""

    def __init__(self, seen=(1, 0), done=(1, 0), paid=(1, 0), declared=1):
        self.seen, self.done, self.paid, self.declared = seen, done, paid, declared

    @classmethod
    def drawn(cls, seed):
        rng = np.random.default_rng(seed)
        scales = 10.0 ** (rng.uniform(2, 5, 3) * rng.choice([-1, 1], 3))
        offsets = scales * rng.uniform(50, 200, 3) * rng.choice([-1, 1], 3)
        return cls(*zip(scales, offsets, strict=True), declared=rng.choice([1e4, np.inf]))

    def see(self, x):
        return np.float32([self.seen[1] + self.seen[0] * x])


class Follow(gymnasium.Env):
    """It pays for doing half of what it shows, or for choosing its sign, and never terminates."""

    def __init__(self, units, discrete=False):
        self.units, self.discrete = units, discrete
        self.observation_space = spaces.Box(*(units.see(s * units.declared) for s in (-1, 1)))
        scale, offset = units.done
        bounds = np.float32([offset - scale]), np.float32([offset + scale])
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(*bounds)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show(), {}

    def show(self):
        self.x = self.np_random.uniform(-1, 1)
        return self.units.see(self.x)

    def error(self, action, x):
        if self.discrete:
            return float(action != (x > 0))
        return abs((float(action[0]) - self.units.done[1]) / self.units.done[0] - x / 2)

    def step(self, action):
        reward = self.units.paid[1] - self.units.paid[0] * self.error(action, self.x)
        self.steps += 1
        return self.show(), reward, False, self.steps == 10, {}

    def best(self, obs):
        x = (obs[0] - self.units.seen[1]) / self.units.seen[0]
        return np.float32([self.units.done[1] + self.units.done[0] * x / 2])


def error_of(algo, units):
    env = Follow(units, discrete=algo in ("dqn", "cql"))
    config = {"algo": algo, "steps": 600, "learner": {"hidden": [16], "batch_size": 64}}
    if algo in toys.ONLINE:
        config = toys.brisk(algo) | {"env": lambda: Follow(units, env.discrete), "steps": 2400}
        config["learner"] |= {"discount": 0.5} | (
            {"rollout_steps": 32} if algo in ("pg", "ppo") else {"warmup_steps": 300}
        )
        config["steps"] *= 3 if algo in ("pg", "ppo") else 1
    else:
        player = env.best if algo == "bc" else "random"
        tutelage.record(env=lambda: env, policy=player, episodes=60, out="log", force=True)
        config |= {"data": "log"}
        config["learner"] |= {} if algo == "bc" else {"discount": 0.5}
    policy = tutelage.load(tutelage.train(config, quiet=True))
    return np.mean([env.error(policy.act(units.see(x)), x) for x in np.linspace(-1, 1, 40)])


@pytest.mark.parametrize(("seed", "algo"), list(enumerate(["bc", *toys.ONLINE, *toys.OFFLINE])))
def test_every_learner_does_as_well_in_any_units(algo, seed):
    """Doing nothing errs by 0.25, and guessing a sign by 0.5."""
    plain, other = error_of(algo, Units()), error_of(algo, Units.drawn(seed))
    assert plain < 0.2 and other < plain + 0.05


@given(
    st.lists(st.floats(-100, 100), min_size=1, max_size=8),
    st.floats(0.01, 100),
    st.floats(-100, 100),
    st.floats(0, 0.99),
)
def test_an_episode_that_terminates_keeps_its_value(rewards, scale, offset, discount):
    units, steps = RewardUnits(scale, offset, discount), np.arange(len(rewards))
    learned = units.applied(np.array(rewards), steps == steps[-1]) @ discount**steps
    assert units.value_of(learned) == pytest.approx(rewards @ discount**steps, abs=1e-6)


def test_the_scale_waits_for_a_reward_and_falls_for_a_rare_prize():
    meter = RewardMeter(0.99, follows=True, on=True)
    scales = []
    for rewards in ([0, 0], [0, -0.001], [-0.002], [10.0], [-0.001]):
        meter.add(np.array(rewards), np.zeros(len(rewards), bool))
        scales.append(meter.settled().scale)
    assert scales == [1, 1000, 1000, 10, 10]


@pytest.mark.parametrize("algo", ["sac", "iql"])
def test_q_values_are_in_the_tasks_units_after_a_resume(algo):
    """Each step pays 5e6 − 1e4 × error, and a discount of a half doubles that."""
    units = Units(paid=(1e4, 5e6))
    config = {"algo": algo, "learner": {"discount": 0.5, "hidden": [16]}, "evaluation.every": 0}
    if algo == "iql":
        tutelage.record(env=lambda: Follow(units), policy="random", episodes=40, out="log")
    given = {"data": "log"} if algo == "iql" else {"env": lambda: Follow(units)}
    run = tutelage.train(config | given, steps=600)
    run = tutelage.resume(run, steps=1200, settings={} if algo == "iql" else given)
    values = tutelage.load(run).q_values([0.0], [1.0])
    assert values == pytest.approx(1e7 - 1e4, abs=6e3)
    assert run.metrics["critic/value_mean"] == pytest.approx(1e7, abs=2e4)


def test_a_log_whose_rewards_are_all_zero_is_refused():
    data = tutelage.Dataset.from_arrays(np.arange(9.0)[:, None], [0, 1, 0] * 3, np.zeros(9))
    with pytest.raises(InputError, match=r"every reward .* is 0"):
        tutelage.train(algo="iql", data=data)


@pytest.mark.parametrize(("low", "high"), [(-1e6, 1e6), (0, 1e9), (-100, 100)])
def test_bounds_that_mean_no_limit_do_not_blunt_a_clone(low, high):
    seen = np.random.default_rng(0).uniform(0, 1, (300, 2))
    actions = np.column_stack([seen[:, 0], np.zeros(300)])
    data = tutelage.Dataset.from_arrays(seen, actions, action_space=spaces.Box(low, high, (2,)))
    policy = tutelage.load(tutelage.train(data=data, action_units="env", steps=1500))
    assert np.abs([policy.act(row) for row in seen] - actions).mean() < 0.03
    assert policy.action_space.low.min() >= low


def write_ramps():
    Path("log").mkdir()
    for n in range(6):
        rows = "".join(f"{t // 20},{n}.5,{t / 40},{n * t / 39:.3f}\n" for t in range(40))
        Path(f"log/{n}.csv").write_text("episode,obs_0,obs_1,action_0\n" + rows)


def test_streamed_files_give_the_bounds_of_them_all():
    write_ramps()
    data = {"source": "log", "stream": True, "shuffle_buffer": 20}
    space = tutelage.load(tutelage.train(algo="bc", data=data, steps=1)).action_space
    assert (space.low[0], space.high[0]) == (0, 5)


def test_a_source_that_leaves_the_bounds_of_its_beginning_is_refused():
    def growing(context):
        for gain in range(1, 10_000):
            yield tutelage.Episode(np.ones((9, 1)), gain * np.linspace(-1, 1, 8)[:, None])

    with pytest.raises(InputError, match="action_bounds"):
        tutelage.train(algo="bc", data={"source": growing, "shuffle_buffer": 16}, steps=300)


def test_an_experts_unbounded_answers_are_learned_as_they_are():
    env = lambda: toys.Sampler(spaces.Box(-1, 1, (1,)), spaces.Box(-np.inf, np.inf, (1,)))  # noqa: E731
    config = {"algo": "dagger", "env": env, "expert": lambda _: [5.0], "evaluation.every": 0}
    assert tutelage.load(tutelage.train(config, steps=800)).act([0.0]) == pytest.approx(5, abs=0.3)


def pendulum_log(factor):
    """The environment gets `factor` times what is logged."""
    tutelage.record(env="Pendulum-v1", policy=lambda o: factor * o[1:2], episodes=2, out="real")
    return tutelage.Dataset(
        tutelage.Episode(e.observations, e.actions / factor) for e in tutelage.read("real")
    )


@pytest.mark.parametrize("factor", [1, 2])
def test_a_simulator_tells_the_units_of_a_log(factor):
    config = {"algo": "bc", "env": "Pendulum-v1", "evaluation.every": 0, "steps": 600}
    run = tutelage.train(config, data=pendulum_log(factor))
    assert tutelage.load(run).act([-0.8, 0.6, 0]) == pytest.approx(0.6 * factor, abs=0.15)


def test_a_policy_that_knows_no_bounds_is_not_played_at_half_strength():
    run = tutelage.train(data=pendulum_log(2), action_units="normalized", steps=1)
    with pytest.raises(InputError, match="RescaleAction"):
        tutelage.evaluate(run, env="Pendulum-v1")
    wrappers = {"env.wrappers": [{"name": "RescaleAction", "min_action": -1, "max_action": 1}]}
    assert tutelage.evaluate(run, env="Pendulum-v1", episodes=1, settings=wrappers).episodes == 1


def test_units_that_cannot_be_checked_are_asked_for():
    data = tutelage.Dataset.from_arrays(np.ones((4, 1)), np.linspace(-1, 1, 4)[:, None])
    made = []

    def robot(low=-2, high=2):
        made.append(toys.Counter(spaces.Box(low, high, (1,))))
        return made[-1]

    with pytest.raises(InputError, match=r"--action-units normalized.*--action-units env"):
        tutelage.train(algo="bc", data=data, env=robot)
    assert not any(env.received for env in made)
    run = tutelage.train(algo="bc", data=data, env=lambda: robot(10, 30), steps=300)
    assert tutelage.load(run).act([1.0]) == pytest.approx(20, abs=1)


@pytest.mark.parametrize("kind", ["settles", "trembles"])
def test_a_sensors_jitter_does_not_steer_but_a_small_goal_does(kind):
    rng = np.random.default_rng(0)
    moving, (idle, goal) = rng.uniform(-1, 1, 1200), rng.normal(size=(2, 1200))
    if kind == "settles":
        idle, goal = (np.repeat(each[:6], 200) for each in (idle, goal))
    seen = np.column_stack([moving, 1.5 + 1e-4 * idle, 1.5 + 1e-4 * goal])
    actions = moving + 0.3 * goal + 0.05 * rng.normal(size=1200)
    data = tutelage.Dataset.from_arrays(
        seen, actions[:, None], truncated=np.arange(1200) % 200 == 199
    )
    run = tutelage.train(data=data, steps=1000)
    act = lambda *row: tutelage.load(run).act(row).item()  # noqa: E731
    assert act(0, 1.501, 1.5) == pytest.approx(act(0, 1.5, 1.5), abs=0.005)
    assert act(0, 1.5, 1.50005) - act(0, 1.5, 1.49995) == pytest.approx(0.3, abs=0.1)
    assert ["observation[1]" in w and "observation[2]" not in w for w in run.warnings] == [True]


@pytest.mark.parametrize(
    ("black", "white", "space"),
    [
        (0, 255, spaces.Box(0, np.inf, (16, 16, 1))),
        (0, 1, spaces.Box(0, 255, (16, 16, 1))),
        (-3e4, -2e4, spaces.Box(-3e4, -2e4, (16, 16, 1))),
        (500, 900, spaces.Box(0, 65535, (16, 16, 1), np.uint16)),
    ],
)
def test_pixels_in_any_units_give_the_same_policy_and_the_same_export(black, white, space):
    pictures = np.random.default_rng(0).integers(2, size=(20, 16, 16, 1))

    def acts(black, white, space):
        seen = (black + (white - black) * pictures).astype(space.dtype)
        data = tutelage.Dataset.from_arrays(seen, 1.0 * pictures[:, 0, 0], observation_space=space)
        run = tutelage.train(data=data, steps=5, settings={"learner.batch_size": 4})
        for target in ("plain", "unity"):
            assert (
                tutelage.export(run, out="a.onnx", target=target, force=True)["difference"] < 1e-4
            )
        return [tutelage.load(run).act(row).item() for row in seen[:3]]

    assert acts(black, white, space) == pytest.approx(
        acts(0, 1, spaces.Box(0, 1, (16, 16, 1))), abs=1e-4
    )
