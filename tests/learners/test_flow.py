"""`--algo flow`: its equations, what it learns beside controls that fail, and how it is sized."""

import json
import runpy
import sys
from contextlib import ExitStack
from pathlib import Path

import equinox as eqx
import gymnasium
import jax
import numpy as np
import pytest
import toys
from gymnasium import spaces
from people import Detour, detours, idling

import tutelage
from tutelage import InputError
from tutelage.config.combining import combine, to_settings
from tutelage.core.batch import Action, Batch, History
from tutelage.learners.flow import _with_past_hidden
from tutelage.nets.chunk_flow import ChunkFlow, FlowSize, Prior
from tutelage.run.cloning import flow_preset
from tutelage.run.resources import Resources
from tutelage.store.checkpoints import Checkpoint
from tutelage.system.display import Display

pytestmark = pytest.mark.usefixtures("here")

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = {"learner.width": 48, "learner.blocks": 1, "learner.batch_size": 128}
TINY = {"learner.width": 8, "learner.blocks": 1, "learner.batch_size": 8}


def trained(data, steps, settings, **keywords):
    return tutelage.train(algo="flow", data=data, steps=steps, settings=settings, **keywords)


def ending_at(end):
    """A flow over one continuous action and one choice of two, which always predicts `end`."""
    flow = ChunkFlow(1, 1, (2,), FlowSize(4, 1), np.random.default_rng(0))
    prior = Prior(np.float32([[2, 0, 0]]), np.float32([1, 0.5, 0.5]), np.float32([3, 0.5, 0.5]))
    parts = 0 * flow.last.weight, np.float32(end), prior
    return eqx.tree_at(lambda f: (f.last.weight, f.last.bias, f.prior), flow, parts)


def test_a_draw_is_the_linear_guess_plus_the_scaled_end_of_the_flow():
    drawn = ending_at([0.5, -1, 1])(np.float32([[4]]), np.float32([[7, -3, 2]]))
    assert drawn[0] == pytest.approx([2 * 4 + 1 + 3 * 0.5, 0, 1], abs=1e-5)


def test_the_loss_is_that_of_the_end_divided_by_the_time_that_is_left():
    """v − (x₁ − x₀) = (end − x₁) / (1 − t), and the mean of (1 − t)⁻² from 0 to 0.8 is 5."""
    rows = 100_000
    features = np.full((rows, 1), 4, np.float32)
    chunk = Action(np.full((rows, 1), 10.5, np.float32), np.ones((rows, 1), np.int32))
    right, wrong = (
        ending_at(end).error(features, chunk, jax.random.key(0)).mean()
        for end in ([0.5, -1, 1], [0.5, 1, -1])
    )
    assert right == pytest.approx(0, abs=1e-8)
    assert wrong == pytest.approx(5 * (0 + 2**2 + 2**2) / 3, rel=0.02)


@pytest.mark.parametrize("kind", ["continuous", "discrete", "mixed"])
def test_it_keeps_to_one_way_round_where_a_plain_clone_does_not(kind):
    def env():
        return Detour(kind)

    data, never = detours(kind), {"evaluation.every": 0}
    flow = trained(data, 1000, SMALL | never, env=env)
    plain = tutelage.train(algo="bc", data=data, env=env, steps=1000, settings=never)
    assert tutelage.evaluate(flow, env=env, episodes=20).success_rate >= 0.85
    assert tutelage.evaluate(plain, env=env, episodes=20).success_rate <= 0.3


def test_the_linear_guess_is_kept_only_for_actions_that_it_explains_and_is_never_trained():
    rng = np.random.default_rng(0)
    seen = rng.normal(size=(2000, 2))
    done = np.column_stack([seen[:, 0], seen[:, 1]]) + [0.01, 1] * rng.normal(size=(2000, 2))
    data = tutelage.Dataset.from_arrays(seen, done)
    settings = TINY | {"action_bounds": [-10, 10], "learner.weight_decay": 10}
    prior = Checkpoint.find(trained(data, 200, settings).path).policy().networks.actor.flow.prior
    assert prior.weight == pytest.approx(np.array([[0.1, 0], [0, 0]]), abs=0.003)
    assert prior.scale == pytest.approx([0.001, 0.1 * 2**0.5], rel=0.1)


def form_of(run):
    return Checkpoint.find(Path(run)).form


def sized(data):
    settings = to_settings(combine({"algo": "flow", "data": data}))
    with ExitStack() as stack:
        return flow_preset.sized(settings, Resources(settings, Display(), stack, lambda *_: None))


def test_the_chunk_is_as_long_as_actions_stay_alike_and_episodes_allow():
    def chunk(length, held):
        rng = np.random.default_rng(0)
        data = tutelage.Dataset(
            tutelage.Episode(
                rng.normal(size=(length + 1, 1)),
                np.repeat(rng.normal(size=(length, 1)), held, axis=0)[:length],
            )
            for _ in range(8)
        )
        return sized(data).policy["chunk"]

    assert [chunk(400, 1), chunk(400, 12), chunk(400, 100), chunk(20, 100)] == [1, 8, 32, 4]


def test_a_second_observation_is_taken_only_if_its_change_tells_of_the_actions():
    def window(lag):
        moves = np.random.default_rng(0).normal(size=(8, 201, 1))
        episodes = (tutelage.Episode(each.cumsum(0), each[lag : lag + 200]) for each in moves)
        return sized(tutelage.Dataset(episodes)).policy["window"]

    assert window(lag=0) == 2  # It answers the last move.
    assert window(lag=1) == 1  # It makes the next.


def test_history_dropout_hides_the_changes_of_vectors_in_a_share_of_the_rows():
    vectors, choices = np.ones((4000, 2), np.float32), np.ones(4000, np.int32)
    history = History((vectors, choices), past=((vectors, choices),))
    batch = Batch(history.obs, Action(vectors, choices[:, None]), history=history)
    shown = _with_past_hidden(batch, 0.25, jax.random.key(0)).history
    ((changes, earlier),) = shown.past
    assert (changes[:, 0] == changes[:, 1]).all()
    assert changes.mean() == pytest.approx(0.75, abs=0.03)
    assert earlier.all()
    assert shown.obs[0].all()


@pytest.mark.usefixtures("quick_compiling")
def test_masks_are_obeyed_with_a_chunk_of_one():
    tutelage.record(env=toys.Masked, policy="random", episodes=5, out="demos")
    run = trained("demos", 2, TINY, env=toys.Masked)
    assert form_of(run)["chunk"] == 1
    assert run.evaluation.lengths == (10,) * 10  # It raises on a forbidden action.


def test_episodes_shorter_than_a_chunk_are_completed_with_their_last_action():
    episode = tutelage.Episode(np.arange(4.0)[:, None], np.array([[0.0], [1], [-1]]))
    settings = SMALL | {"policy": {"chunk": 6, "execute": 6}}
    policy = tutelage.load(trained(tutelage.Dataset([episode] * 5), 300, settings))
    actions = [policy.act([0.0]).item() for _ in range(6)]
    assert actions == pytest.approx([0, 1, -1, -1, -1, -1], abs=0.15)


def test_a_long_wait_at_the_start_is_left_out_and_said(capsys):
    data = idling(detours("continuous"), 300, jitter=0.002)

    def success(**more):
        run = trained(data, 1000, SMALL | {"evaluation.every": 0} | more, env=Detour)
        return tutelage.evaluate(run, env=Detour, episodes=20).success_rate

    assert success() >= 0.85
    assert "idle steps at the starts of episodes" in capsys.readouterr().err
    assert success(**{"data.skip_idle": False}) <= 0.3


@pytest.mark.parametrize("target", ["plain", "unity"])
@pytest.mark.parametrize(("kind", "chunk"), [("mixed", 4), ("discrete", 1), ("continuous", 1)])
@pytest.mark.usefixtures("quick_compiling")
def test_it_exports_with_its_noise(kind, chunk, target):
    """Export refuses a model that differs from Python, with noise or without."""
    run = trained(detours(kind), 30, TINY | {"policy.chunk": chunk, "learner.learning_rate": 0.1})
    found = tutelage.export(run, out="policy.onnx", target=target)
    assert not [warning for warning in found["warnings"] if "operators" in warning]
    if target == "plain":
        numbers = {"mixed": 3, "discrete": 3, "continuous": 1}[kind]
        assert found["inputs"]["noise"]["shape"][1:] == [chunk, numbers][chunk == 1 :]


def test_the_noise_is_scaled_in_acting():
    def spread(noise):
        run = trained(detours("continuous"), 300, SMALL | {"policy.noise": noise})
        policy = tutelage.load(run)
        return np.std([policy.reset() or policy.act([0, 0]) for _ in range(30)])

    assert spread(0) == pytest.approx(0, abs=1e-6)
    assert spread(1) > 0.2


@pytest.mark.usefixtures("quick_compiling")
def test_it_goes_on_from_its_own_runs_alone():
    data = detours("continuous")
    first = trained(data, 2, TINY | {"policy.chunk": 4})
    second = tutelage.train(data=data, steps=2, init=first, settings={"policy.execute": 1})
    assert "held_out/loss" not in second.metrics
    assert form_of(second) == form_of(first) | {"execute": 1}
    for policy in ({}, {"head": "flow"}):
        other = tutelage.train(algo="bc", data=data, steps=1, settings={"policy": policy})
        with pytest.raises(InputError, match="--init"):
            trained(data, 2, {}, init=other)


class Noting(gymnasium.Wrapper):
    """Notes its seeds, and succeeds if the actions change at every step. An untrained flow's do
    only with noise."""

    seeds = []  # noqa: RUF012
    fails_at = None

    def __init__(self):
        super().__init__(toys.Sampler(spaces.Box(0, 0, (2,)), spaces.Box(-1, 1, (1,))))

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        if len(self.seeds) == self.fails_at:
            raise KeyboardInterrupt
        self.taken = set()
        return super().reset(seed=seed)

    def step(self, action):
        self.taken.add(action.item())
        return *super().step(action)[:4], {"success": len(self.taken) == 5}


TUNED = TINY | {"policy.chunk": 2, "tuning": {"execute": [1, 2], "noise": [0, 1], "episodes": 2}}


def test_trials_choose_how_it_acts_on_episodes_that_no_evaluation_uses(monkeypatch):
    monkeypatch.setattr(Noting, "seeds", [])
    run = trained(detours("continuous"), 20, TUNED, env=Noting)
    assert form_of(run)["noise"] == run.metrics["tuning/noise"] == 1
    assert run.evaluation.success_rate == 1
    tried, judged = Noting.seeds[:-10], Noting.seeds[-10:]
    assert len(set(tried)) == 2 + 6
    assert not set(tried) & set(judged)
    tutelage.resume(run, steps=40, settings={"env": Noting}, callback=lambda line: True)
    assert form_of(run)["noise"] == 1


def test_trials_that_were_interrupted_are_made_on_resuming(monkeypatch):
    monkeypatch.setattr(Noting, "seeds", [])
    monkeypatch.setattr(Noting, "fails_at", 5)
    with pytest.raises(KeyboardInterrupt):
        trained(detours("continuous"), 20, TUNED, env=Noting, out="run")
    assert form_of("run")["noise"] == 0.6
    assert tutelage.resume("run", settings={"env": Noting}).evaluation.success_rate == 1
    assert form_of("run")["noise"] == 1
    lines = list(map(json.loads, Path("run/metrics.jsonl").read_text().splitlines()))
    assert sum("tuning/noise" in line for line in lines) == 1


@pytest.mark.usefixtures("quick_compiling")
def test_what_the_user_sets_is_not_tried():
    given = {"policy": {"chunk": 4, "execute": 3, "noise": 0.1}}
    run = trained(detours("continuous"), 2, TINY | given, env=Detour)
    assert "tuning/noise" not in run.metrics
    assert form_of(run).items() >= given["policy"].items()


@pytest.mark.parametrize(
    ("algo", "settings", "message"),
    [
        ("flow", {"tuning.execute": [64]}, "tuning.execute holds 64"),
        ("flow", {"tuning.noise": [0.5, 1]}, "Pass --env"),
        ("flow", {"policy.head": "direct"}, "trains a flow"),
        ("flow", {"policy.memory": "gru"}, "cannot unroll.*--algo bc"),
        ("flow", {"stages": [{"algo": "bc"}]}, "no stage can come before"),
        ("bc", {"stages": [{"algo": "flow"}]}, "only before qc"),
        ("bc", {"policy.noise": 0.5}, "policy.noise is for a flow"),
        ("bc", {"tuning.noise": [0.5]}, "tuning.noise is for a flow"),
    ],
)
def test_what_cannot_work_is_refused(algo, settings, message, here):
    with pytest.raises(InputError, match=message):
        tutelage.train(algo=algo, data=detours("continuous"), settings=settings)
    assert not any(here.iterdir())


def test_the_example_trains_exports_and_drives_pusht(samples, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    main = runpy.run_path(str(EXAMPLES / "pusht.py"))["main"]
    run, seconds = main(samples / "human" / "pusht_keypoints.npz", 100, episodes=2, rate=3000)
    assert (form_of(run)["window"], form_of(run)["chunk"]) == (2, 16)
    assert run.demonstration_return is None
    assert len(seconds) > 20
    imported = {
        v.__name__ for v in vars(sys.modules["control_loop"]).values() if type(v) is type(sys)
    }
    assert imported == {"time", "numpy", "onnxruntime"}


@pytest.mark.parametrize("share", [None, 0.1])
def test_beside_an_environment_it_holds_episodes_out_only_if_asked(share, here):
    tutelage.record(env="Bandit-v0", policy="random", episodes=20, out="demos")
    settings = {"data.held_out": share, "tuning.episodes": 0, "learner": {"width": 8, "blocks": 0}}
    run = tutelage.train(settings, algo="flow", data="demos", env="Bandit-v0", steps=1)
    assert ("held_out/flow_error" in run.metrics) == (share is not None)
