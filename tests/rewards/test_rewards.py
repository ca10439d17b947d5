"""How rewards are put together: what the discriminator reads, the presets, and refusals."""

import dataclasses
import functools

import equinox as eqx
import jax
import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage import InputError, RunError
from tutelage.config.text import read_yaml
from tutelage.data.table import Selection, to_table
from tutelage.parts.rewarding import RewardContext, RewardSetup
from tutelage.rewards.airl import AIRL
from tutelage.rewards.gail import GAIL
from tutelage.rewards.vail import VAIL

pytestmark = pytest.mark.usefixtures("here")

BOX = spaces.Box(-1, 1, (2,))


def begun(part, episodes, observations=BOX, actions=BOX):
    blueprint = toys.blueprint(observations, actions)
    wanted = Selection(frozenset(["next_obs"]))
    table = to_table(episodes, blueprint.observations, blueprint.actions, False, False, wanted)
    return part.init(RewardSetup(blueprint, np.random.default_rng(0), table, 0.0)), table


def wandering(terminated=False):
    rng = np.random.default_rng(0)
    return [tutelage.Episode(rng.normal(size=(4, 2)), rng.uniform(size=(3, 2)), None, terminated)]


def context(seed=0, discount=0.9):
    return RewardContext(jax.random.key(seed), discount, None, None, None)


def test_the_discriminator_reads_standardised_vectors_one_hot_branches_and_the_flag():
    actions = spaces.Tuple((spaces.Box(10, 30, (1,)), spaces.MultiDiscrete([2, 3], start=[1, 0])))
    taken = np.array([[15.0], [99.0]]), np.array([[2, 0], [1, 2]])
    episode = tutelage.Episode([[990.0, 5], [1010, 5], [0, 0]], taken, terminated=True)
    state, table = begun(GAIL(inputs="actions"), [episode], actions=actions)
    evidence = state.net.evidence(table, state.normalizer)
    assert evidence.views[0][0].tolist() == [[-1, 0], [1, 0]]
    assert evidence.rest.tolist() == [[-0.5, 0, 1, 1, 0, 0, 0], [1, 1, 0, 0, 0, 1, 1]]


def test_vail_pays_without_noise():
    state, table = begun(VAIL(), wandering())
    assert np.array_equal(*(VAIL().score(state, table, context(seed)) for seed in (0, 1)))


def test_airl_shapes_its_reward_while_it_learns_and_saves_it_unshaped():
    part = AIRL(absorbing=False)
    state, table = begun(part, wandering(terminated=True))
    g, now, then = (
        net(net.evidence(table._replace(obs=obs), state.normalizer))
        for net, obs in zip(
            (state.net.reward, *[state.net.potential] * 2),
            (table.obs, table.obs, table.next_obs),
            strict=True,
        )
    )
    expected = g + 0.9 * np.array([1, 1, 0]) * then - now
    np.testing.assert_allclose(part.score(state, table, context()), expected, atol=1e-6)
    np.testing.assert_allclose(part.saved_score(state, table, context()), g)


@dataclasses.dataclass(frozen=True)
class Forced(GAIL):
    """Its logit is 0 for 20 updates, and then 2."""

    def update(self, state, batch, context):
        head, count = state.net.head, state.opt_state.count + 1
        forced = 0 * head.weight, 0 * head.bias + 2.0 * (count > 20)
        net = eqx.tree_at(lambda net: (net.head.weight, net.head.bias), state.net, forced)
        return state._replace(net=net, opt_state=state.opt_state._replace(count=count)), {}


def test_replayed_rewards_are_computed_afresh_and_mixed_by_weight():
    def watch(given):
        return 0.0, {"least": given.batch.reward.min(), "most": given.batch.reward.max()}

    config = toys.brisk("ddpg") | {"envs": 1, "log_every": 10, "losses": {"watch": watch}}
    config["rewards"] = {"env": {"weight": 3}, "gail": {"name": Forced, "absorbing": False}}
    env = functools.partial(toys.Counter, spaces.Box(-1, 1, (1,)))
    demos = tutelage.Dataset.from_arrays([[0.0]], [[0.0]])
    run = tutelage.train(config, data=demos, env=env, steps=130)
    found = [(line["watch/least"], line["watch/most"]) for line in toys.log(run)[-2:]]
    np.testing.assert_allclose(found, [[3.693] * 2, [5.127] * 2], atol=1e-3)
    assert set(toys.arrays(run)["replay.rows.reward"]) == {1}


class OnePixel(toys.Sampler):
    def __init__(self):
        super().__init__(spaces.Box(0, 255, (36, 48, 3), np.uint8), spaces.Discrete(2))
        self.image = np.zeros((36, 48, 3), np.uint8)
        self.image[5, 40, 2] = 255

    def reset(self, *, seed=None, options=None):
        return self.image, {}

    def step(self, action):
        return self.image, 0.0, False, True, {}


def test_an_image_reaches_the_discriminator_alike_from_both_sides():
    images = np.stack([OnePixel().image] * 2)
    config = toys.brisk("pg", batch_size=4) | {"envs": 1, "steps": 8}
    config["rewards"] = {"gail": {"inputs": "states", "gradient_penalty": 0}}
    metrics = tutelage.train(config, data=[tutelage.Episode(images)], env=OnePixel).metrics
    assert metrics["gail/expert_estimate"] == pytest.approx(
        metrics["gail/policy_estimate"], abs=1e-6
    )
    with pytest.raises(InputError, match=r"(?s)\(3, 36, 48\).*channel axis.*\(36, 48, 3\)"):
        tutelage.train(config, data=[tutelage.Episode(np.moveaxis(images, 3, 1))], env=OnePixel)


@pytest.mark.usefixtures("quick_compiling")
@pytest.mark.parametrize(
    ("preset", "name", "algo"),
    [
        ("gail", "images", "td3"),
        ("gail", "mixed", "ppo"),
        ("vail", "branches", "ppo"),
        ("vail", "scalars", "td3"),
        ("airl", "matrices", "sac"),
        ("airl", "discrete", "ppo"),
    ],
)
def test_a_preset_suits_the_spaces_and_is_spelt_out(preset, name, algo):
    env = functools.partial(toys.Sampler, *toys.SPACES[name])
    tutelage.record(env=env, policy="random", episodes=1, out="demos")
    config = toys.small(algo) | {
        "algo": preset,
        "stages": [{"algo": "bc", "steps": 2, "learner": {"hidden": [16]}}],
    }
    run = tutelage.train(config, data="demos", env=env)
    written = read_yaml(run.path / "config.yaml")
    assert (run.path.name, written["algo"], written["rewards"]["env"]) == (
        preset,
        algo,
        {"weight": 0},
    )
    assert np.isfinite([run.metrics[f"{preset}/penalty"], run.metrics["cloning/loss"]]).all()
    assert tutelage.evaluate(run, env=env, episodes=1).returns == (5,)


def test_a_preset_starts_from_a_clone_of_three_bare_float64_rows_and_repeats():
    demos = tutelage.Dataset.from_arrays(np.array([[-1.0], [1], [1]]), [[0.3], [-0.7], [-0.7]])
    settings = {"learner.batch_size": 256, "evaluation.every": 0}
    run = tutelage.train(
        algo="gail", data=demos, env="toys:Bandit-v0", steps=1100, settings=settings
    )
    assert run.updates == 10_050
    actions = [tutelage.load(run).act([shown]).item() for shown in (-1.0, 1.0)]
    assert actions == pytest.approx([0.3, -0.7], abs=0.02)
    assert toys.same_arrays(run, tutelage.train(run.path / "config.yaml"))


def test_thinning_equals_a_file_of_the_same_unconnected_transitions():
    episodes = toys.linear(episodes=2, steps=25)
    kept = [(e.observations[:-1:5], e.actions[::5], e.observations[1::5]) for e in episodes]
    obs, actions, then = map(np.concatenate, zip(*kept, strict=True))
    np.savez("loose.npz", observations=obs, actions=actions, next_observations=then)
    config = toys.brisk("td3") | {"steps": 120, "rewards": {"gail": {"inputs": "pairs"}}}
    config["env"] = lambda: toys.Sampler(BOX, spaces.Box(-2, 2, (1,)))
    thinned = tutelage.train(config, data=episodes, settings={"data.thin": 5})
    assert toys.same_arrays(thinned, tutelage.train(config, data="loose.npz"))


def test_a_reward_of_ones_own_sees_raw_observations_and_its_nan_is_named():
    config = toys.brisk("pg", rollout_steps=6) | {"env": toys.Counter, "steps": 48}
    run = tutelage.train(config, rewards={"height": lambda batch: batch.next_obs[:, 0]})
    assert run.metrics["height/reward_mean"] == 2
    for algo in ("pg", "dqn"):
        with pytest.raises(RunError, match=r"broken/reward_mean.* became NaN"):
            broken = {"broken": lambda batch: batch.reward * np.nan}
            tutelage.train(toys.brisk(algo), env=toys.Counter, rewards=broken, steps=200)


def cart(columns=4, action=0):
    actions = None if action is None else np.full(3, action)
    return [tutelage.Episode(np.zeros((4, columns)), actions)]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            {"data": cart(columns=5)},
            r"(?s)data has observations Box\(\(5,\).*CartPole-v1 has .*\(4,\)",
        ),
        (
            {"data": cart(action=2)},
            r"(?s)holds 2.*data has .*start=2.*CartPole-v1 has .*Discrete\(2\)",
        ),
        ({"data": cart(5, None)}, r"(?s)\(5,\).*actions not recorded.*\(4,\)"),
        ({"algo": "gial"}, "Did you mean 'gail'"),
        ({}, "Give them with --data"),
        ({"data": cart(), "env": None}, "Pass --env"),
        ({"algo": "airl", "data": cart(action=None)}, "use --algo gail"),
        ({"algo": "bc", "data": cart(action=None)}, "bc needs recorded actions.*--algo gail"),
        ({"algo": "ppo", "data": cart(), "data.actions": False}, "cloning loss needs recorded"),
        ({"data": cart(action=None), "rewards.gail.inputs": "actions"}, "states or pairs"),
        ({"algo": "ppo", "rewards.gail.weight": 1}, "rewards.gail.data=PATH"),
        ({"algo": "dqn", "data": cart(), "rewards.airl.weight": 1}, "sac, ppo or pg"),
        ({"algo": "ppo", "rewards.env.weight": 0}, "Every reward has the weight 0"),
        ({"algo": "ppo", "rewards.gail": 0.5}, "is a section"),
        ({"algo": "ppo", "rewards.env": 0}, "is a section"),
        ({"algo": "ppo", "rewards.odd": lambda batch: batch.obs}, "'odd' failed.*shape"),
        ({"algo": "ppo", "rewards.airl.from": "nowhere"}, "is not a run"),
        ({"algo": "bc", "data": cart(), "rewards.gail.weight": 1}, "would do nothing"),
        ({"data": cart(), "rewards.gail.learnig_rate": 1}, "Did you mean 'learning_rate'"),
        ({"data": cart(), "rewards.gail.camera_encoding_size": 64}, "hold no image. Leave it out"),
        (
            {"data": cart(), "rewards.gail": {"gradient_penalty": 0, "penalty_on": "probability"}},
            "penalty_on would do nothing, since gradient_penalty is 0",
        ),
        ({"data": cart(), "losses.cloning.sample_scale": 3}, "Set objective=sampled"),
        ({"data": cart(), "losses.cloning.objective": "sampled"}, "all actions are discrete"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(config, message, here):
    with pytest.raises(InputError, match=message):
        tutelage.train({"algo": "gail", "env": "CartPole-v1"} | config)
    assert not any(here.iterdir())
