"""The Unity target has the names, shapes and types of ML-Agents' own models."""

import numpy as np
import onnx
import pytest
import toys
import untrained
from gymnasium import spaces

import tutelage
from tutelage import InputError, Policy

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")

B = "batch"
CONSTANTS = {"version_number": ("float32", [1]), "memory_size": ("float32", [1])}

# Read from models that mlagents 1.1.0 exported, with Python 3.10.12 and PyTorch 2.5.1, for the
# behaviours of these recordings. All have opset 9 and IR version 4.
REAL = {
    "Expert3DBall": {
        "obs_0": ("float32", [B, 8]),
        "continuous_actions": ("float32", [B, 2]),
        "continuous_action_output_shape": ("float32", [1]),
        "deterministic_continuous_actions": ("float32", [B, 2]),
    },
    "ExpertPushBlock": {
        "obs_0": ("float32", [B, 105]),
        "obs_1": ("float32", [B, 105]),
        "action_masks": ("float32", [B, 7]),
        "discrete_actions": ("int64", [B, 1]),
        "discrete_action_output_shape": ("float32", [1, 1]),
        "deterministic_discrete_actions": ("int64", [B, 1]),
    },
    "testdcvis": {
        "obs_0": ("float32", [B, 3, 84, 84]),
        "obs_1": ("float32", [B, 0]),
        "action_masks": ("float32", [B, 11]),
        "discrete_actions": ("int64", [B, 4]),
        "discrete_action_output_shape": ("float32", [1, 4]),
        "deterministic_discrete_actions": ("int64", [B, 4]),
    },
    "testhybridvis": {
        "obs_0": ("float32", [B, 3, 84, 84]),
        "obs_1": ("float32", [B, 1]),
        "action_masks": ("float32", [B, 2]),
        "continuous_actions": ("float32", [B, 3]),
        "continuous_action_output_shape": ("float32", [1]),
        "deterministic_continuous_actions": ("float32", [B, 3]),
        "discrete_actions": ("int64", [B, 1]),
        "discrete_action_output_shape": ("float32", [1, 1]),
        "deterministic_discrete_actions": ("int64", [B, 1]),
    },
}


@pytest.mark.parametrize("name", REAL)
def test_names_shapes_and_types_are_those_of_ml_agents(name, samples):
    demos = tutelage.read(samples / "unity_demo" / f"{name}.demo")
    facts, _ = untrained.export(
        untrained.policy(demos.observation_space, demos.action_space), "unity"
    )
    ports = facts["inputs"] | facts["outputs"]
    assert {n: (p["dtype"], p["shape"]) for n, p in ports.items()} == REAL[name] | CONSTANTS
    model = onnx.load("policy.onnx")
    assert (model.ir_version, model.opset_import[0].version) == (4, 9)
    stored = {constant.name for constant in model.graph.initializer}
    assert {n for n, port in ports.items() if port["shape"][0] != B} == stored & set(ports)
    assert len(facts["warnings"]) == (2 if name == "testdcvis" else 0)


def test_a_recording_is_trained_on_and_exported(samples, cli):
    demo = samples / "unity_demo" / "Expert3DBall.demo"
    assert cli("train", "--data", demo, "--steps", 5, "--out", "run").status == 0
    assert cli("export", "run", "--out", "policy.onnx", "--target", "unity").status == 0
    obs = tutelage.read(demo)[0].observations[:7]
    found, expected = untrained.opened()(obs_0=obs), list(map(tutelage.load("run").act, obs))
    np.testing.assert_allclose(found["continuous_actions"], expected, rtol=0, atol=1e-4)


def test_cameras_masks_constants_and_units():
    actions = spaces.Dict(a=spaces.Box(10, 30, (2,)), b=spaces.MultiDiscrete([2, 3], start=[1, 1]))
    trained = untrained.policy(spaces.Tuple([toys.IMAGE, spaces.Discrete(3, start=4)]), actions)
    facts, run = untrained.export(trained, "unity")
    image = np.zeros((20, 24, 3), np.uint8)
    image[5, 17, 1] = 255
    found = run(
        obs_0=image.transpose(2, 0, 1)[None].astype("f") / 255,
        obs_1=np.array([[5]], "f"),
        action_masks=np.array([[0, 1, 0, 0, 1]], "f"),
    )
    expected = (Policy(trained).act((image, 5))["a"] - 20) / 10
    for kind in ("", "deterministic_"):
        assert found.pop(f"{kind}continuous_actions")[0] == pytest.approx(expected, abs=1e-5)
        assert found.pop(f"{kind}discrete_actions").tolist() == [[1, 2]]
    assert {name: value.tolist() for name, value in found.items()} == {
        "version_number": [3],
        "memory_size": [0],
        "continuous_action_output_shape": [2],
        "discrete_action_output_shape": [[2, 3]],
    }
    told = " ".join(facts["warnings"])
    assert all(words in told for words in ("channels last", "one-hot", "-1 to 1", "from 0"))
    kinds = [node.op_type for node in onnx.load("policy.onnx").graph.node]
    assert kinds.count("Conv") == 2 and "Transpose" not in kinds


def test_a_flow_head_draws_its_own_noise():
    trained = untrained.policy(
        spaces.Box(-1, 1, (3,)), spaces.Box(-np.inf, np.inf, (2,)), form=(1, 1, "flow")
    )
    facts, run = untrained.export(trained, "unity")
    assert list(facts["inputs"]) == ["obs_0"] and "keep their own units" in facts["warnings"][0]
    found = run(obs_0=np.zeros((50, 3), "f"))
    assert found["continuous_actions"].std(axis=0).min() > 0.1
    assert found["deterministic_continuous_actions"].std(axis=0).max() < 1e-5


@pytest.mark.parametrize(
    ("form", "remedy"), [((3,), "policy.window=1"), ((1, 4), "policy.chunk=1")]
)
def test_windows_and_chunks_are_refused(form, remedy, here):
    with pytest.raises(InputError, match=remedy):
        untrained.export(untrained.policy(*toys.SPACES["vectors"], form=form), "unity")
    assert not any(here.iterdir())
