"""An exported file acts as `Policy.act` does, and is kept only if so."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import toys
import untrained
from gymnasium import spaces

import tutelage
from tutelage import Policy, RunError
from tutelage.core import tree
from tutelage.core.spaces import from_json
from tutelage.exporting import network, writing
from tutelage.exporting.graph import Graph

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")

STORED = Path(__file__).parent.parent / "stored" / "run-v1"
VECTORS, MIXED = toys.SPACES["vectors"], toys.SPACES["mixed"]
FAR = spaces.Box(999, 1001, (3,))
OPEN = spaces.Box(np.array([-1, 0, -np.inf], "f"), np.array([2, np.inf, np.inf], "f"))
PARTS = spaces.Tuple([OPEN, spaces.MultiDiscrete([2, 3], start=[1, -1]), spaces.Box(0, 1, (0,))])
CASES = {name: (*pair, {}) for name, pair in toys.SPACES.items()} | {
    "relu": (FAR, OPEN, {"layers": ((8, 6), "relu", True)}),
    "elu": (FAR, PARTS, {"layers": ((8,), "elu")}),
    "silu": (*VECTORS, {"layers": ((8,), "silu", True), "standardized": False}),
    "linear": (*MIXED, {"layers": ((), "tanh")}),
    "grey": (spaces.Box(0, 255, (50, 61), np.uint8), spaces.Discrete(4), {}),
    "window": (
        spaces.Dict(a=FAR, b=spaces.Discrete(3), c=toys.IMAGE),
        OPEN,
        {"form": {"window": 3}},
    ),
    "chunk": (FAR, PARTS, {"form": {"chunk": 4}}),
    "flow": (*VECTORS, {"form": {"head": "flow"}}),
    "everything": (*MIXED, {"form": {"window": 2, "chunk": 3, "head": "flow"}}),
}


def metadata():
    return {each.key: json.loads(each.value) for each in onnx.load("policy.onnx").metadata_props}


def names(nested):
    if isinstance(nested, str):
        return [nested]
    return [
        n for part in (nested.values() if isinstance(nested, dict) else nested) for n in names(part)
    ]


@pytest.mark.parametrize("name", CASES)
def test_every_space_and_kind_of_actor_acts_as_in_python(name):
    observations, actions, how = CASES[name]
    trained = untrained.policy(observations, actions, **how)
    (facts, run), policy, form = untrained.export(trained), Policy(trained), trained.blueprint.form
    assert facts["difference"] < 1e-4 and not facts["warnings"]
    stored = metadata()
    assert from_json(stored["observation_space"]) == observations
    assert from_json(stored["action_space"]) == actions

    # An episode, played in the way that the manual describes.
    seen, noise = untrained.samples(observations, 6), np.random.default_rng([0, 15])
    for step, observation in enumerate(seen):
        if step % form.chunk == 0:
            window = [seen[max(0, step - back)] for back in reversed(range(form.window))]
            leaves = tree.leaves(tree.stack(window))
            inputs = {
                name: (leaf[None] if form.window > 1 else leaf).astype(
                    facts["inputs"][name]["dtype"]
                )
                for name, leaf in zip(names(stored["inputs"]), leaves, strict=True)
            }
            if form.head == "flow":
                inputs["noise"] = noise.standard_normal(
                    [1, *facts["inputs"]["noise"]["shape"][1:]]
                ).astype("f")
            found = run(**inputs)
        expected = tree.leaves(policy.act(observation))
        for output, leaf in zip(names(stored["outputs"]), expected, strict=True):
            ours = found[output][0, step % form.chunk] if form.chunk > 1 else found[output][0]
            assert ours.shape == leaf.shape and (ours.dtype.kind == "f") == (leaf.dtype.kind == "f")
            np.testing.assert_allclose(ours, leaf, rtol=0, atol=1e-4)


@pytest.mark.parametrize("rows", [1, 7])
def test_statistics_units_and_the_clip_are_inside(rows):
    trained = untrained.policy(FAR, spaces.Box(10, 30, (2,)))
    facts, run = untrained.export(trained)
    assert facts["inputs"] == {"obs": {"shape": ["batch", 3], "dtype": "float32"}}
    assert facts["outputs"] == {"action": {"shape": ["batch", 2], "dtype": "float32"}}
    for reach in (0.5, 30, 1e9):
        obs = np.random.default_rng(1).normal(1000, reach, (rows, 3)).astype("f")
        expected = [Policy(trained).act(row) for row in obs]
        np.testing.assert_allclose(run(obs=obs)["action"], expected, rtol=0, atol=1e-4)


def test_choices_count_from_their_start_and_masks_hold():
    trained = untrained.policy(*toys.SPACES["discrete"], action_labels=("a", "b", "c"))
    actor = untrained.with_head(
        trained.networks.actor, lambda w: np.array([50, 0, 0], "f") if w.ndim == 1 else 0 * w
    )
    _, run = untrained.export(trained._replace(networks=trained.networks._replace(actor=actor)))
    obs, mask = np.array([-1, 0, 0]), np.array([[1, 1, 1], [0, 1, 0], [0, 0, 1]], bool)
    assert run(obs=obs)["action"].tolist() == [5, 5, 5]
    assert run(obs=obs, action_mask=mask)["action"].tolist() == [5, 6, 7]
    assert metadata()["action_labels"] == ["a", "b", "c"]


def test_the_mask_may_be_left_out_for_any_batch():
    trained = untrained.policy(VECTORS[0], spaces.Discrete(3))
    obs = np.array(untrained.samples(VECTORS[0], 7))
    found = untrained.export(trained)[1](obs=obs)["action"]
    assert found.tolist() == list(map(Policy(trained).act, obs))


def test_discrete_observations_have_a_code_each():
    _, run = untrained.export(untrained.policy(spaces.Discrete(2, start=-1), VECTORS[1]))
    first, second = run(obs=np.array([-1, 0]))["action"]
    assert np.abs(first - second).max() > 0.1


def test_keys_are_matched_by_name_and_never_collide():
    one = spaces.Box(0, 3, (1,))
    keys = ["v0", "b", "action", "a"]
    trained = untrained.policy(spaces.Dict([(key, one) for key in keys]), VECTORS[1])
    facts, run = untrained.export(trained)
    assert metadata()["inputs"] == {"a": "a", "action": "action_", "b": "b", "v0": "v0"}
    assert list(facts["outputs"]) == ["action"]
    x = [np.full((1, 1), n, "f") for n in range(4)]
    expected = Policy(trained).act({"b": [1], "a": [2], "v0": [0], "action": [3]})
    found = run(b=x[1], a=x[2], v0=x[0], action_=x[3])["action"]
    np.testing.assert_allclose(found[0], expected, rtol=0, atol=1e-4)
    with pytest.raises(ValueError, match=r"\['a'\]"):
        run(b=x[1], v0=x[0], action_=x[3])


def test_actions_too_large_for_float32_are_told():
    facts, _ = untrained.export(untrained.policy(FAR, spaces.Box(0, 1e6, (2,))))
    assert 1e-4 < facts["difference"] < 5 and "too large for float32" in facts["warnings"][0]


@pytest.mark.parametrize(
    ("actions", "owner", "name", "fault", "message"),
    [
        (VECTORS[1], network, "CLIP", 11.0, "differs from Python by"),
        (spaces.Discrete(5), network, "FORBIDDEN", 0.0, "chooses other actions"),
        (VECTORS[1], Graph, "clip", lambda g, x, *_: g.op("Nothing", x), "does not run"),
    ],
)
def test_a_wrong_graph_is_caught_and_replaces_nothing(
    actions, owner, name, fault, message, monkeypatch, here
):
    monkeypatch.setattr(owner, name, fault)
    (here / "policy.onnx").write_text("earlier")
    with pytest.raises(RunError, match=message):
        writing.write(untrained.policy(FAR, actions), here / "policy.onnx", "plain")
    assert [file.read_text() for file in here.iterdir()] == ["earlier"]


def test_a_policy_that_gives_nan_is_not_shipped():
    trained = untrained.policy(*VECTORS)
    actor = untrained.with_head(trained.networks.actor, lambda w: w * np.nan)
    with pytest.raises(RunError, match="gives NaN"):
        untrained.export(trained._replace(networks=trained.networks._replace(actor=actor)))


@pytest.mark.parametrize("algo", ["sac", "dqn", "camera"])
def test_stored_runs_export(algo, cli):
    result = cli("export", STORED / algo, "--out", "policy.onnx", "--json")
    assert result.status == 0 and result.json["difference"] < 1e-4
    assert result.json["bytes"] == Path("policy.onnx").stat().st_size


def test_a_run_on_observations_near_1000_exports_in_an_awkward_path(cli, here):
    folder = here / ("long " * 30)[: max(1, 135 - len(str(here)))].strip() / "my runs é [1]"
    run = tutelage.train(data=toys.linear(offset=1000), steps=300, out=folder / "run")
    for checkpoint in ("last", "best"):
        file = folder / f"{checkpoint} é [1].onnx"
        assert "Wrote" in cli("export", run.path, "--out", file, "--checkpoint", checkpoint).out
        (action,) = untrained.opened(file)(obs=np.array([[1000.5, 1000.1]], "f"))["action"]
        expected = tutelage.load(run, checkpoint).act([1000.5, 1000.1])
        assert action == pytest.approx(expected, abs=1e-4) and action == pytest.approx(0.4, abs=0.1)


def newer(folder):
    record = json.loads((folder / "checkpoint.json").read_text())
    (folder / "checkpoint.json").write_text(json.dumps(record | {"format": 99}))


def cut(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:200])


@pytest.mark.parametrize(
    ("harm", "flags", "message"),
    [
        (lambda _: shutil.rmtree("run"), [], "is not a run"),
        (
            lambda folder: folder.rename(folder.with_name(".partial-1")),
            [],
            "no finished checkpoint",
        ),
        (cut("policy.safetensors"), [], "is damaged"),
        (cut("checkpoint.json"), [], "is damaged"),
        (newer, [], "Upgrade Tutelage"),
        (None, ["--target", "unty"], "Did you mean 'unity'"),
        (None, ["--checkpoint", "3"], "has no checkpoint '3'"),
        (None, ["--trunk", "toys:Trunk"], "standard trunk"),
        (None, ["--out", "run/config.yaml", "--force"], "must end in .onnx"),
        (None, ["--out", "run/config.yaml/a.onnx"], "Cannot make the folder"),
        (None, ["--out", 300 * "a" + ".onnx"], "Cannot write"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_file(harm, flags, message, cli, here):
    shutil.copytree(STORED / "bc", "run")
    if harm:
        harm(next(here.glob("run/checkpoints/*")))
    before = sorted(here.rglob("*"))
    result = cli("export", "run", "--out", "new/policy.onnx", *flags)
    assert result.status == 2 and message in result.err and result.err.count("\n") == 1
    assert sorted(here.rglob("*")) == before


def test_a_file_is_replaced_only_by_force(cli, here):
    (here / "policy.onnx").write_text("mine")
    assert "--force" in cli("export", STORED / "bc", "--out", "policy.onnx").err
    assert (here / "policy.onnx").read_text() == "mine"
    assert cli("export", STORED / "bc", "--out", "policy.onnx", "--force").status == 0
    assert "observation_space" in metadata()


def test_a_missing_extra_gives_its_install_line(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert 'pip install ".[export]"' in cli("export", STORED / "bc", "--out", "policy.onnx").err
