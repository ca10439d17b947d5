"""Learning from logs, on tasks with known answers."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from gymnasium import spaces
from jax.flatten_util import ravel_pytree
from scipy import stats
from scipy.optimize import brentq
from scipy.special import logsumexp

import tutelage
from tutelage import InputError
from tutelage.core.batch import Action, Batch
from tutelage.learners import cql
from tutelage.learners.actor_critic import expectile_error
from tutelage.nets.layers import Layers
from tutelage.parts.context import UpdateContext
from tutelage.parts.setup import Setup

pytestmark = pytest.mark.usefixtures("here")

EVEN = np.linspace(-1, 1, 200)


def brisk(algo, **more):
    return {"algo": algo, "learner": {"hidden": [32], "batch_size": 64, **more}}


def bandit_log(pays=1.0, base=0.0):
    """Actions spread evenly, a step an episode. The best is half of what is shown."""
    shown, actions = np.repeat([-1.0, 1.0], 200)[:, None], np.tile(EVEN, 2)[:, None]
    rewards = base - pays * (actions - shown / 2) ** 2
    return tutelage.Dataset.from_arrays(shown, actions, rewards, np.ones(400))


def answers(algo, log, **learner):
    """What a learner does when it is shown −1 and 1, with default settings but for those given."""
    policy = tutelage.load(tutelage.train({"algo": algo, "learner": learner}, data=log, steps=1000))
    return [policy.act([shown]).item() for shown in (-1.0, 1.0)]


def expectile(values, level):
    return brentq(lambda v: np.sum(np.abs(level - (values < v)) * (values - v)), -9, 9)


@pytest.mark.parametrize("algo", ["bc", "cql", "td3bc", "marwil"])
def test_the_best_action_is_found_among_random_ones_which_cloning_cannot_do(algo):
    found = answers(algo, bandit_log(), **brisk(algo)["learner"])
    assert found == (
        pytest.approx([0, 0], abs=0.1) if algo == "bc" else pytest.approx([-0.5, 0.5], abs=0.2)
    )


@pytest.mark.parametrize(("learner", "beta"), [({}, 0.7), ({"beta": 3}, 3), ({"beta": 0}, 0)])
def test_iql_takes_the_mean_of_the_logged_actions_under_its_weights(learner, beta):
    """That is 0.24 by default, which is half the way to the best action, and 0.45 with the β that
    the manual advises for such a log. Without weights it is the clone's 0."""
    rewards = -((EVEN - 0.5) ** 2)
    advantages = rewards - expectile(rewards, 0.8)
    mean = np.average(EVEN, weights=np.exp(beta * advantages / np.sqrt(np.mean(advantages**2))))
    assert answers("iql", bandit_log(), **learner) == pytest.approx([-mean, mean], abs=0.025)


@pytest.mark.parametrize(("learner", "penalty"), [({}, 0.4), ({"actor_penalty": 40}, 40)])
def test_rebrac_goes_as_far_towards_the_best_action_as_its_penalty_lets_it(learner, penalty):
    """With Q = 1 − (a − ½)², it stops where Q′ / Q is the slope of the penalty, 2 × penalty × a.
    That is at 0.36 by default. A penalty a hundred times as large leaves it a clone."""
    stop = brentq(lambda a: (1 - 2 * a) / (1 - (a - 0.5) ** 2) - 2 * penalty * a, 0, 0.5)
    found = answers("rebrac", bandit_log(base=1), **learner)
    assert found == pytest.approx([-stop, stop], abs=0.04)


def first_values(algo, second_rewards, **learner):
    """Of the first step in episodes of two. It pays 1, and the second pays by its action."""
    firsts = np.random.default_rng(0).permutation(EVEN)
    log = [
        tutelage.Episode([[-1.0], [1], [1]], [[first], [second]], [1, reward], terminated=True)
        for first, second, reward in zip(firsts, EVEN, second_rewards, strict=True)
    ]
    run = tutelage.train({"algo": algo, "learner": learner}, data=log, steps=1000)
    return tutelage.load(run).q_values([-1.0], [0.0])


def test_iql_counts_on_the_better_of_the_logged_actions_that_follow():
    """The second step pays its action. The mean of those is 0, and their 0.8 expectile is ⅓."""
    assert first_values("iql", EVEN) == pytest.approx(1 + 0.99 / 3, abs=0.06)


@pytest.mark.parametrize(("algo", "penalty"), [("rebrac", 0.2), ("td3bc", 0)])
def test_rebracs_values_pay_for_leaving_the_next_logged_action_and_td3bcs_do_not(algo, penalty):
    """Every step pays 1, so the policy takes the mean action, 0. With its noise of 0.2, it is
    ⅓ + 0.2² from the logged one in the mean square."""
    value = 1 + 0.98 * (1 - penalty * (1 / 3 + 0.2**2))
    assert first_values(algo, np.ones(200)) == pytest.approx(value, abs=0.03)


def test_the_scale_of_the_rewards_changes_the_values_and_nothing_else():
    small, large = (
        tutelage.load(tutelage.train(brisk("iql"), data=bandit_log(pays), steps=600))
        for pays in (0.01, 1000)
    )
    assert small.act([1.0]) == pytest.approx(large.act([1.0]), abs=0.01)
    assert large.q_values([1.0], [-0.5]) == pytest.approx([-1000] * 2, rel=0.15)


@pytest.mark.parametrize("algo", ["cql", "iql", "marwil"])
def test_episodes_of_one_step_all_count(algo):
    actions = np.arange(100) % 2
    log = tutelage.Dataset.from_arrays(np.zeros((100, 1)), actions, actions, np.ones(100))
    assert tutelage.load(tutelage.train(brisk(algo), data=log, steps=400)).act([0.0]) == 1


@pytest.mark.parametrize(("ends", "value"), [("terminated", 3), ("truncated", 6)])
@pytest.mark.parametrize(("algo", "action"), [("cql", 0), ("iql", 0), ("td3bc", [0.0])])
def test_values_look_past_a_time_limit_but_not_past_the_end(algo, action, ends, value):
    """Each step pays 3 and γ is ½."""
    taken = [0] if action == 0 else np.linspace(-1, 1, 9)[:, None]
    log = [tutelage.Episode(np.ones((2, 1)), [each], [3.0], **{ends: True}) for each in taken]
    run = tutelage.train(brisk(algo, discount=0.5, target_rate=0.2), data=log, steps=800)
    assert tutelage.load(run).q_values([1.0], action) == pytest.approx(value, abs=0.25)
    assert run.metrics["critic/value_mean"] == pytest.approx(value, abs=0.25)


def test_discrete_cql_never_counts_on_a_forbidden_action():
    """Action 1 would pay 10, but the next state never allows it. So Q(0) is 1 + ½ Q(0)."""
    seen, both, one = np.ones((2, 1)), [True, True], [True, False]
    log = [
        tutelage.Episode(seen, [0], [1.0], truncated=True, action_masks=[both, one]),
        tutelage.Episode(seen, [1], [10.0], terminated=True, action_masks=[both, one]),
    ]
    config = brisk("cql", discount=0.5, target_rate=0.2, conservative_weight=0)
    policy = tutelage.load(tutelage.train(config, data=log, steps=800))
    assert policy.q_values([1.0], 0) == pytest.approx(2, abs=0.2)


def test_the_expectile_weighs_the_two_signs_apart():
    assert expectile_error(jnp.array([2.0, -2]), 0.7).tolist() == pytest.approx([2.8, 1.2])


def test_cqls_sampled_gradient_is_the_exact_one_in_expectation():
    rng, blueprint = np.random.default_rng(0), toys.blueprint(*[spaces.Box(-1, 1, (2,))] * 2)
    layers = Layers((8,), "tanh")
    actor = blueprint.actor(layers, rng).fitted_with(True, False, rng)
    critics = jax.tree.map(lambda w: 3 * w, blueprint.critics(actor, layers, 2, True, rng))
    obs = rng.normal(size=(3, 2)).astype("f")
    candidates = jax.jit(lambda: cql.propose(actor(obs), actor(-obs), 4, jax.random.key(0)))()
    assert candidates.log_densities[:4] == pytest.approx(np.log(1 / 4))

    def flat(function):
        value, gradient = jax.value_and_grad(lambda net: function(net).sum())(critics)
        return value, ravel_pytree(gradient)[0]

    def sampled(key):
        return flat(lambda net: cql.sampled_soft_maximum(net, obs, candidates, 0.7, key))

    value, exact = jax.jit(
        lambda: flat(lambda net: cql.soft_maximum(net, obs, candidates, 0.7)[0])
    )()
    terms = [critics(obs, a) - density[None] for a, density in zip(*candidates, strict=True)]
    assert value == pytest.approx(0.7 * logsumexp(np.array(terms) / 0.7, axis=0).sum(), rel=1e-4)
    values, gradients = jax.jit(jax.vmap(sampled))(jax.random.split(jax.random.key(1), 20_000))
    np.testing.assert_allclose(values, value, rtol=1e-5)
    error = np.std(gradients, axis=0) / np.sqrt(20_000)
    assert np.all(np.abs(gradients.mean(axis=0) - exact) < 4 * error + 1e-4)
    assert np.abs(gradients[0] - exact).max() > 30 * error.max()  # One draw alone is far off.


def narrow_log():
    """Actions from 0.2 to 0.4, of which larger ones pay more."""
    actions = np.random.default_rng(0).uniform(0.2, 0.4, (200, 1))
    return tutelage.Dataset.from_arrays(0 * actions, actions, actions, np.ones(200))


@pytest.mark.parametrize(
    ("settings", "stays"),
    [({}, True), ({"gradient": "exact"}, True), ({"conservative_weight": 0}, False)],
)
def test_cqls_penalty_keeps_the_policy_where_the_log_is(settings, stays):
    config = brisk("cql", **settings) | {"action_bounds": [-1, 1], "action_units": "env"}
    action = tutelage.load(tutelage.train(config, data=narrow_log(), steps=1200)).act([0.0])
    assert (0.2 < action < 0.5) == stays


def test_cql_clones_first_and_bears_actions_at_the_bounds():
    """Most logged actions are 1, and the few at −1 pay more."""
    actions = np.where(np.arange(100) < 70, 1.0, -1.0)[:, None]
    log = tutelage.Dataset.from_arrays(0 * actions, actions, -actions, np.ones(100))
    run = tutelage.train(brisk("cql", cloning_updates=500), data=log, steps=500)
    assert tutelage.load(run).act([0.0]) > 0.3
    assert np.isfinite(list(run.metrics.values())).all()
    plain = tutelage.train(brisk("cql", conservative_weight=0.01), data=log, steps=500)
    assert tutelage.load(plain).act([0.0]) < -0.3


@pytest.mark.parametrize(("threshold", "rises"), [(-5, True), (50, False)])
def test_cqls_multiplier_rises_while_the_gap_is_above_its_threshold(threshold, rises):
    actions = np.arange(100) % 2
    log = tutelage.Dataset.from_arrays(np.zeros((100, 1)), actions, actions, np.ones(100))
    run = tutelage.train(brisk("cql", lagrangian=True, threshold=threshold), data=log, steps=200)
    assert run.metrics["critic/multiplier"] == pytest.approx(1.8 if rises else 0.55, rel=0.1)


@pytest.mark.parametrize(("target", "wanted"), [(None, -2), (2.0, 2)])
def test_cqls_learned_entropy_weight_and_policy_loss_match_numpy(target, wanted, monkeypatch):
    """The policy's noise is held fixed, so that NumPy can follow Adam on log α for four updates.

    No policy within [−1, 1]² has more entropy than log 4, so α rises for a target of 2.
    """
    rng, box = np.random.default_rng(0), spaces.Box(-1, 1, (2,))
    obs, next_obs, noise = rng.normal(size=(3, 8, 2)).astype("f")
    action = Action(rng.uniform(-1, 1, (8, 2)).astype("f"), np.zeros((8, 0), np.int32))
    reward = rng.normal(size=8).astype("f")
    batch = Batch(obs, action, reward=reward, next_obs=next_obs, terminated=np.arange(8) < 2)
    rates = {"learning_rate": 0.05, "critic_learning_rate": 0.01, "anneal_updates": 2}
    learner = cql.CQL(
        hidden=(8,), entropy_weight=0.5, learn_entropy_weight=True, target_entropy=target, **rates
    )
    state = learner.init(Setup(toys.blueprint(box, box), rng))
    monkeypatch.setattr(jax.random, "normal", lambda *_, **__: noise)

    @jax.jit
    def update(state, updates):
        context = UpdateContext(jax.random.key(0), updates, 0.0, 0.0, (), {}, None)
        return learner.update(state, batch, context)

    log_alpha, first_moment, second_moment = np.log(0.5), 0, 0
    for t in range(1, 5):
        policy = state.actor_state.actor(obs)
        mean, deviation = np.array(policy.location, float), np.exp(np.array(policy.log_std, float))
        raw = mean + deviation * noise
        log_prob = np.log(stats.norm(mean, deviation).pdf(raw) / (1 - np.tanh(raw) ** 2)).sum(1)
        state, metrics = update(state, t - 1)
        q = np.array(learner.networks(state).critics(obs, np.tanh(raw))).min(axis=0)
        alpha = np.exp(log_alpha)
        assert metrics["policy/entropy_weight"] == pytest.approx(alpha, rel=1e-5)
        assert metrics["policy/loss"] == pytest.approx(np.mean(alpha * log_prob - q), rel=1e-4)

        gradient = -np.mean(log_prob + wanted)
        first_moment = 0.9 * first_moment + 0.1 * gradient
        second_moment = 0.999 * second_moment + 0.001 * gradient**2
        step = first_moment / (1 - 0.9**t) / np.sqrt(second_moment / (1 - 0.999**t))
        log_alpha -= 0.05 / (1 + (t - 1) / 2) * step
    assert (alpha > 0.5) == (wanted == 2)


@pytest.mark.parametrize(
    ("action", "settings", "message"),
    [
        ([0.5], {"target_entropy": -1}, "target_entropy would do nothing"),
        ([0.5], {"learn_entropy_weight": True, "entropy_weight": 0}, "cannot start at 0"),
        (1, {"learn_entropy_weight": True}, "learn_entropy_weight would do nothing"),
    ],
)
def test_cql_refuses_entropy_settings_that_cannot_work(action, settings, message):
    log = [tutelage.Episode([[0.0], [1]], [action], [1.0])]
    with pytest.raises(InputError, match=message):
        tutelage.train(brisk("cql", **settings), data=log)


@pytest.mark.parametrize("algo", ["cql", "iql", "rebrac", "marwil"])
def test_a_resume_gives_the_same_bits(algo):
    learned = {"lagrangian": True, "learn_entropy_weight": True}
    config = brisk(algo, **learned if algo == "cql" else {})
    train = functools.partial(tutelage.train, config, data=toys.linear())
    assert toys.same_arrays(train(steps=200), tutelage.resume(train(steps=100), steps=200))


def test_an_endless_source_and_a_side_loss_join_in():
    config = {"algo": "rebrac", "data": {"source": "toys:endless", "shuffle_buffer": 200}}
    run = tutelage.train(config, losses={"cloning": {}}, steps=600)
    assert toys.arrays(run)["demonstrations.data.places.0"] > 20
    assert run.metrics["cloning/loss"] < 0.1 * toys.log(run)[0]["cloning/loss"]
    assert tutelage.load(run).act([0.5, -0.25]) == pytest.approx(0.75, abs=0.05)


def test_values_that_no_reward_allows_are_warned_of():
    """With nothing to hold it to the log, the policy runs to actions that the critics overrate."""
    rng = np.random.default_rng(0)
    actions = rng.uniform(-0.1, 0.1, (200, 1))
    log = [tutelage.Episode(np.zeros((201, 1)), actions, 10 * actions, truncated=True)]
    task = {"data": log, "action_bounds": [-1, 1], "action_units": "env", "steps": 1500}
    loose = brisk("td3bc", actor_penalty=0, discount=0.8, target_rate=0.2)
    (warning,) = tutelage.train(loose | task).warnings
    assert "the log's rewards allow only -4.9" in warning
    assert tutelage.train(brisk("iql", discount=0.8, target_rate=0.2) | task).warnings == ()


@pytest.mark.parametrize(
    ("algo", "log", "message"),
    [
        *((algo, ([[0.0], [1]], [[0.5]]), "has none.*--algo bc") for algo in toys.OFFLINE),
        ("rebrac", ([[0.0], [1]], [1], [1.0]), "continuous actions only.*cql or iql"),
        ("cql", ([[0.0], [1]], ([1], [[0.5]]), [1.0]), "Use --algo iql"),
        ("iql", ([[0.0]], [[0.5]], [1.0]), "observation that followed"),
    ],
)
def test_a_log_that_cannot_serve_is_refused(algo, log, message, here):
    with pytest.raises(InputError, match=message):
        tutelage.train(algo=algo, data=[tutelage.Episode(*log)])
    assert not any(here.iterdir())


def test_discrete_cql_refuses_settings_of_critics_that_it_lacks():
    with pytest.raises(InputError, match=r"learner\.critic_hidden would do nothing"):
        tutelage.train(brisk("cql", critic_hidden=[7]), data=[tutelage.Episode([0, 1], [1], [1.0])])
