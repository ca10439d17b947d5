"""Learners of a user's own: what they get, and how their faults are named."""

import re
import runpy
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from gymnasium import spaces
from own_learners import Clone, Reinforce

import tutelage
from tutelage import InputError, learning
from tutelage.config.combining import read_config
from tutelage.core import registry
from tutelage.testing import VECTOR, check_learner

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")

AWAC = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "awac.py"))["AWAC"]
ONE_CASE = [(VECTOR, VECTOR)]
BANDIT = {"env": "Bandit-v0", "evaluation": {"every": 0}}


def bandit_log(discrete=False):
    tutelage.record(env=lambda: toys.Bandit(discrete), policy="random", episodes=300, out="log")
    return "log"


def actions(run, **keywords):
    return tutelage.load(run, **keywords).batch.act([[-1], [1]]).ravel()


@pytest.mark.parametrize("learner", [AWAC, Reinforce, Clone(learning_rate=0.1)])
def test_a_users_learner_keeps_the_contract(learner):
    check_learner(learner, None if learner is AWAC else ONE_CASE)


def test_one_with_networks_of_its_own_learns_and_resumes_by_its_path(cli):
    flags = "--algo own_learners:Reinforce --env Bandit-v0 --steps 1024 --out run"
    assert cli("train", *flags.split(), "--set", "learner.batch_size=16").status == 0
    before = toys.arrays("run")
    assert cli("resume", "run", "--steps", 4096).status == 0
    after = toys.arrays("run")
    assert (before["learner.2.count"], after["learner.2.count"]) == (32, 128)  # Every other update.
    assert actions("run") == pytest.approx([-0.5, 0.5], abs=0.15)
    assert cli("report", "run", "--out", "run.html").status == 0


def test_updates_are_counted_where_there_are_no_metrics_and_a_name_serves():
    tutelage.register("learner", "my-clone", Clone)
    run = tutelage.train(algo="my-clone", data=toys.linear(episodes=10), steps=300)
    assert (run.path, run.updates) == (Path("runs/my-clone"), 300)
    assert toys.arrays(run)["learner.seen"].tolist() == [300, 300]
    assert run.metrics["held_out/squared_error"] < 0.01


def test_it_gets_demonstrations_rewards_a_guard_and_a_clone_to_start_from():
    tutelage.record(env="Bandit-v0", policy=lambda obs: obs / 2, episodes=40, out="demos")
    stages = [
        {"algo": Clone, "steps": 50},
        {"algo": AWAC, "steps": 200, "learner": {"warmup_steps": 40, "batch_size": 8}},
    ]
    parts = {"rewards": {"gail": {}}, "losses": {"cloning": {}}, "guard": {"episodes": 4}}
    run = tutelage.train(BANDIT | parts | {"stages": stages}, data="demos")
    assert {"gail/accuracy", "cloning/loss", "guard/promotions"} <= run.metrics.keys()
    assert actions(run) == pytest.approx([-0.5, 0.5], abs=0.1)


@pytest.mark.parametrize("algo", ["sac", "td3", "dqn"])
def test_an_off_policy_learner_runs_from_a_log_alone(algo, cli):
    log = bandit_log(algo == "dqn")
    result = cli("train", "--algo", algo, "--data", log, "--steps", 200, "--out", "run")
    assert "from the log alone" in result.err
    run = tutelage.resume("run", steps=2000)
    assert (run.updates, run.env_steps) == (2000, 0)
    assert actions(run) == pytest.approx([0, 1] if algo == "dqn" else [-0.5, 0.5], abs=0.15)
    value = tutelage.load(run).q_values([1], 1 if algo == "dqn" else [-0.5])
    assert value == pytest.approx(1 if algo == "dqn" else -1, abs=0.15)  # In the log's units.


def test_beside_an_environment_it_does_so_only_when_asked():
    config = BANDIT | {"algo": "sac", "data": bandit_log(), "steps": 3}
    assert tutelage.train(config, settings={"offline": True}).env_steps == 0
    with pytest.raises(InputError, match="buffer_size is for a replay buffer"):
        tutelage.train(config, settings={"offline": True, "learner.buffer_size": 9})
    with pytest.raises(InputError, match="PPO needs an environment"):
        tutelage.train(config, algo="ppo", settings={"offline": True})


@pytest.mark.parametrize(("discount", "whole"), [(0.98, True), (0.5, False)])
def test_from_a_log_to_online_a_learner_keeps_its_state_and_its_units(discount, whole):
    online = {"warmup_steps": 100, "discount": discount}  # So it makes no update.
    stages = [
        {"algo": AWAC, "offline": True, "steps": 20},
        {"algo": AWAC, "steps": 8, "learner": online},
    ]
    run = tutelage.train(BANDIT | {"stages": stages}, data=bandit_log())
    values = [tutelage.load(run, each).q_values([1], [0.2]) for each in ("stage-1", "last")]
    assert np.allclose(*values) == whole
    assert toys.arrays(run)["learner.1.moments.count"] == 20 * whole
    assert any("another discount" in warning for warning in run.warnings) != whole


def test_a_learner_that_cannot_be_found_is_named_again_and_its_run_is_not_called_damaged():
    tutelage.register("learner", "gone", Clone)
    run = tutelage.train(algo="gone", data=toys.linear(), steps=2)
    registry._registered["learner"].clear()
    with pytest.raises(InputError, match=r"^There is no learner named 'gone'"):
        tutelage.resume(run, steps=4)
    assert tutelage.resume(run, steps=4, settings={"algo": "own_learners:Clone"}).updates == 4


def test_stages_with_an_unnamed_learner_resume_from_the_same_list_and_stay_as_they_were_settled():
    stages = [{"algo": changed(Reinforce), "steps": 128}] * 2
    first = tutelage.train(BANDIT | {"stages": stages}, callback=lambda line: line["updates"] > 0)
    settled = read_config(first.path / "config.yaml")["stages"]
    run = tutelage.resume(first, settings={"stages": stages})
    assert (first.env_steps < 128, run.env_steps) == (True, 256)
    assert read_config(run.path / "config.yaml")["stages"] == settled


@pytest.mark.parametrize("change", [{}, {"temperature": 0.01}, {"critic_activation": "tanh"}])
def test_a_setting_that_shapes_the_first_state_is_not_overridden_by_the_stage_before(change):
    online = {"warmup_steps": 100, **change}
    stages = [
        {"algo": "sac", "offline": True, "steps": 1},
        {"algo": "sac", "steps": 4, "learner": online},
    ]
    run = tutelage.train(BANDIT | {"stages": stages}, data=bandit_log())
    assert any("another initial state" in warning for warning in run.warnings) == bool(change)
    wanted = change.get("temperature", 0.2)
    assert np.exp(toys.arrays(run)["learner.log_temperature"]) == pytest.approx(wanted, rel=0.01)


def test_from_a_log_a_default_for_the_replay_buffer_is_passed_over():
    spec = learning.Spec("off-policy", discrete_defaults={"n_steps": 3, "batch_size": 5})
    run = tutelage.train(algo=changed(AWAC, spec=spec), data=bandit_log(discrete=True), steps=1)
    assert read_config(run.path / "config.yaml")["learner"]["batch_size"] == 5


def test_the_helpers_refuse_arrays_that_only_seem_to_fit():
    grid, flags = jnp.ones((2, 3)), jnp.zeros((2, 3), bool)
    for call, message in [
        (lambda: learning.squared_error(grid, grid.T), r"\(2, 3\) and \(3, 2\)"),
        (lambda: learning.td_target(grid, flags, grid.T, 0.9), "`reward` and `next_value`"),
        (lambda: learning.td_target(grid, grid, flags, 0.9), "must be true or false"),
        (lambda: learning.discounted_sums(grid.ravel(), flags.ravel(), 0.9), r"\(-1, envs\)"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_an_actions_value_is_the_mean_of_its_choices_values():
    rng, obs, choices = np.random.default_rng(0), jnp.ones((1, 2)), jnp.array([[1, 2]])
    actor = toys.actor(spaces.MultiDiscrete([2, 3])).fitted_with(False, True, rng)
    values = actor.choice_values(obs, jnp.array([[False, True, True, True, True]]))
    assert (values[0, 0, 1] + values[0, 1, 2]) / 2 == pytest.approx(actor.q_values(obs, choices)[0])
    assert values[0, 0].argmax() == 1


def changed(base=Clone, **members):
    return dataclass(frozen=True)(type("Mine", (base,), members))


def returning(change, base=Clone):
    return changed(base, update=lambda *given: change(*base.update(*given)))


def preparing(columns):
    return changed(Reinforce, prepare=lambda self, state, rollout, envs: (state, columns(rollout)))


def with_critics(pick, **keywords):
    def init(self, setup):
        state = Clone.init(self, setup)
        layers = learning.Layers((4,))
        return state | {"critics": setup.critic_state(state["actor"].actor, layers, **keywords)}

    def networks(self, state):
        return learning.Networks(state["actor"].actor, pick(state["critics"], state["actor"]))

    return changed(init=init, networks=networks)


class Stranger:
    def init(self, setup):
        return {}


class Undecorated(Clone):
    penalty: float = 1.0


def doubled(state):
    return learning.Networks(jax.tree.map(lambda weight: 2 * weight, state["actor"].actor))


FAULTS = [
    (Stranger, "Stranger is not a learner. Derive it from tutelage.Learner"),
    (Stranger, "add update(state, batch, context), networks(state)."),
    (changed(tutelage.Learner, init=Clone.init, update=Clone.update), "Mine lacks networks(state)"),
    (changed(Reinforce, prepare=None), "lacks prepare(state, rollout, envs)"),
    (changed(update=lambda self, state, batch: 0), "Mine.update takes (self, state, batch), but"),
    (changed(spec="offline"), "Mine.spec is 'offline'"),
    (changed(spec=learning.Spec("off-policy")), "Derive it from tutelage.learning.OffPolicy"),
    (changed(batch_size=64), "write `batch_size: int = 64`"),
    (Undecorated, "settings of Undecorated would be ignored"),
    (changed(init=lambda self, setup: 1 / 0), f"Mine.init failed at {__file__}:"),
    (changed(init=lambda self, setup: {"key": setup.key()}), "random key in state['key']"),
    (
        changed(networks=lambda self, state: state["actor"].actor),
        "Mine.networks gives an object of type Actor",
    ),
    (changed(networks=lambda self, state: doubled(state)), "Mine.networks computes its result"),
    (with_critics(lambda c, a: c.network(a), of_actions=False), "critics that cannot be saved"),
    (with_critics(lambda c, a: c), "critics that cannot be saved"),
    (returning(lambda state, metrics: state), "Mine.update gives an object of type dict. It must"),
    (
        returning(lambda state, metrics: (state | {"seen": jnp.zeros(3)}, metrics)),
        "state['seen'] was float32 of shape (2,) and is now float32 of shape (3,)",
    ),
    (
        returning(lambda state, metrics: (state | {"seen": state["seen"] > 0}, metrics)),
        "is now bool of shape (2,)",
    ),
    (
        returning(lambda state, metrics: (state | {"new": jnp.zeros(())}, metrics)),
        "state['new'] was absent and is now float32 of shape ()",
    ),
    (
        returning(lambda state, metrics: (state["actor"], metrics)),
        "type was dict and is now ActorState",
    ),
    (returning(lambda state, _: (state, {"q": jnp.zeros(8)})), "'q' as an array of shape (8,)"),
    (returning(lambda state, _: (state, {"updates": 0.0})), "Call it 'policy/updates'"),
    (returning(lambda state, _: (state, {"x": 1 if state["seen"][0] else 0})), "jnp.where"),
    (
        changed(update=lambda self, state, batch, _: batch.reward.mean()),
        "does not name in `columns`",
    ),
    (
        changed(
            update=lambda self, state, batch, context: context.update_actor(
                learning.Adam(1), lambda actor: actor(batch.inputs).entropy(), state["actor"], batch
            )
        ),
        "the loss has the shape (8,); take a mean",
    ),
    (changed(init=lambda self, setup: {"rng": setup.rng}), "type Generator in state['rng']"),
    (returning(lambda state, _: (state, {"x": np.random.normal()})), "draws from numpy.random"),  # noqa: NPY002
    (changed(score=lambda self, actor, batch: {"loss": 0.0}), "Mine.score gives 'loss' as an"),
    (preparing(lambda rollout: {"returns": rollout.reward}), "column 'returns', which a batch"),
    (preparing(lambda r: {"return_to_go": r.reward.reshape(8, 2)}), "an array of shape (8, 2)"),
]


@pytest.mark.parametrize(
    ("learner", "message"), FAULTS, ids=[message[:30] for _, message in FAULTS]
)
def test_a_fault_is_named_before_anything_is_written(learner, message, here):
    task = {"env": "Bandit-v0"} if issubclass(learner, Reinforce) else {"data": toys.linear()}
    with pytest.raises(InputError, match=re.escape(message)):
        tutelage.train(task, algo=learner, out="run")
    assert not any(here.iterdir())


def test_a_python_number_in_the_state_cannot_count():
    counting = changed(
        init=lambda self, setup: Clone.init(self, setup) | {"seen": 0},
    )
    with pytest.raises(InputError, match="was the Python int 0 and is now the Python int 1"):
        tutelage.train(algo=counting, data=toys.linear())


@pytest.mark.parametrize(
    "keywords",
    [{"regime": "offpolicy"}, {"regime": "offline", "columns": ["rewards"]}],
)
def test_a_mistyped_spec_is_refused(keywords):
    with pytest.raises(InputError, match="Did you mean"):
        learning.Spec(**keywords)


def baked_in(self, state, batch, context):
    return Clone.update(
        Clone(learning_rate=np.random.default_rng().random()), state, batch, context
    )


def ignoring_the_actor(self, state, batch, context):
    new, metrics = context.update_actor(learning.Adam(1), lambda _: 1.0, state["actor"], batch)
    return state | {"actor": new}, metrics


def unaware_of_history(self, state, batch, context):
    return Clone.update(self, state, batch._replace(history=None), context)


@pytest.mark.parametrize(
    ("update", "cases", "message"),
    [
        (lambda self, state, *_: (state, {}), ONE_CASE, "through `context.update_actor`"),
        (lambda *given: (given[1], Clone.update(*given)[1]), ONE_CASE, "is the same after 4"),
        (ignoring_the_actor, ONE_CASE, "is the same after 4"),
        (baked_in, ONE_CASE, "stopped and resumed differs"),
        (unaware_of_history, None, r"`batch\.inputs`.*policy\.window=2"),
    ],
)
def test_the_check_finds_what_a_run_would_not(update, cases, message):
    with pytest.raises(AssertionError, match=message):
        check_learner(changed(update=update), cases)
