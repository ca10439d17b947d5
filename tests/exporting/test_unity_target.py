"""The Unity target has the names, shapes and types of ML-Agents' own models."""

import io

import numpy as np
import onnx
import pytest
import toys
import untrained
from gymnasium import spaces
from PIL import Image

import tutelage
from tutelage import Policy
from tutelage.data.formats.unity.framing import HEADER_BYTES, framed
from tutelage.data.formats.unity.messages import message_type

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


def recorded(grid, version, compressed):
    """One sensor as that version of ML-Agents records it."""
    stated = grid if version == 3 else grid.transpose(1, 2, 0)
    sensor = {
        "shape": stated.shape,
        "axis_properties": {1: [], 2: [2, 2, 1], 3: [1, 2, 2]}[version],
    }
    if not compressed:
        return sensor | {"floats": {"values": (stated / 255).ravel()}}
    mapping, pngs = [*range(len(grid)), *[-1] * (-len(grid) % 3)], io.BytesIO()
    for three in np.reshape(mapping, (-1, 3)):
        Image.fromarray(grid[three].transpose(1, 2, 0)).save(pngs, "PNG")
    return sensor | {"compression": 1, "pngs": pngs.getvalue(), "channel_mapping": mapping}


GRIDS = [
    (6, 9, 9),
    (24, 20, 20),
    (3, 16, 18),
    (12, 5, 8),
    (6, 6, 8),
    (6, 8, 6),
    (4, 4, 4),
    (5, 1, 3),
]


@pytest.mark.parametrize("compressed", [True, False])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_fed_as_unity_feeds_it_the_model_acts_as_the_policy(version, compressed, here):
    rng = np.random.default_rng(0)
    grids = [rng.integers(256, size=(3, *shape), dtype=np.uint8) for shape in GRIDS]
    old = {"old_action_sizes": [2], "old_is_continuous": True}
    acts = old if version == 1 else {"action_spec": {"continuous": 2}}
    content = framed(message_type("Header")(api_version=1, name=b"Grid", records=3))
    content = content.ljust(HEADER_BYTES, b"\0")
    content += framed(message_type("Behaviour")(name=b"Grid", **acts))
    for step in range(3):
        info = {"observations": [recorded(grid[step], version, compressed) for grid in grids]}
        content += framed(message_type("Pair")(info=info, action={"old_values": [0, 1]}))
    (here / "a.demo").write_bytes(content)
    demos = tutelage.read("a.demo")
    assert demos.warnings == ()

    trained = untrained.policy(demos.observation_space, demos.action_space)
    run = untrained.export(trained, "unity")[1]
    found = run(**{f"obs_{n}": grid.astype("f") / 255 for n, grid in enumerate(grids)})
    expected = list(map(Policy(trained).act, zip(*demos[0].observations, strict=True)))
    np.testing.assert_allclose(found["continuous_actions"], expected, atol=1e-4)
    assert np.ptp(expected, axis=0).max() > 0.01

    tutelage.convert("a.demo", out="b.demo")
    copy = tutelage.read("b.demo")
    facts, _ = untrained.export(
        untrained.policy(copy.observation_space, copy.action_space), "unity"
    )
    assert [tuple(port["shape"][1:]) for port in facts["inputs"].values()] == GRIDS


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
        spaces.Box(-1, 1, (3,)), spaces.Box(-np.inf, np.inf, (2,)), form={"head": "flow"}
    )
    facts, run = untrained.export(trained, "unity")
    assert list(facts["inputs"]) == ["obs_0"] and "keep their own units" in facts["warnings"][0]
    found = run(obs_0=np.zeros((50, 3), "f"))
    assert found["continuous_actions"].std(axis=0).min() > 0.1
    assert found["deterministic_continuous_actions"].std(axis=0).max() < 1e-5
