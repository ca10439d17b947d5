"""The residual encoder, and pretrained ones from a folder or by name."""

import json
import shutil
import sys
from pathlib import Path

import filmed
import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy
import toys

import tutelage
from tutelage import InputError
from tutelage.buffers import features
from tutelage.nets.encoders import pretrained
from tutelage.nets.encoders.conv import Conv
from tutelage.nets.encoders.encoder import PACE
from tutelage.run import cameras

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")

SHAPE = 48, 64, 3
SEEN = {"camera": filmed.picture(0.3, SHAPE), "clock": np.float32([1])}


def tiny_dino(folder="dino", **changes):
    """One layer of width 8, under Hugging Face's names."""
    layer, rng = "encoder.layer.0", np.random.default_rng(0)
    paired = {
        "embeddings.patch_embeddings.projection": (8, 3, 8, 8),
        **{f"{layer}.attention.attention.{each}": (8, 8) for each in ("query", "key", "value")},
        **{f"{layer}.{each}": (8, 8) for each in ("attention.output.dense", "mlp.fc1", "mlp.fc2")},
        **dict.fromkeys((f"{layer}.norm1", f"{layer}.norm2", "layernorm"), (8,)),
    }
    shapes = {f"{name}.weight": shape for name, shape in paired.items()}
    shapes |= {f"{name}.bias": (8,) for name in paired}
    shapes |= {f"{layer}.layer_scale{n}.lambda1": (8,) for n in (1, 2)}
    shapes |= {"embeddings.cls_token": (1, 1, 8), "embeddings.position_embeddings": (1, 17, 8)}
    config = {"model_type": "dinov2", "hidden_act": "gelu", "layer_norm_eps": 1e-6}
    config |= {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "mlp_ratio": 1}
    Path(folder).mkdir()
    Path(folder, "config.json").write_text(
        json.dumps(config | {"patch_size": 8, "image_size": 32} | changes)
    )
    weights = {name: rng.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()}
    safetensors.numpy.save_file(weights, f"{folder}/model.safetensors")
    return weights


def train(encoder, algo="bc", out=None, **more):
    config = toys.small(algo) | {"data": filmed.save("log.npz", shape=SHAPE)}
    return tutelage.train(config, out=out, settings={"trunk.encoder": encoder, **more})


def last_bias(run):
    return PACE * toys.arrays(run, "policy")["actor.trunk.encoder.network.norm.bias"]


@pytest.mark.parametrize("algo", ["bc", "flow", "iql"])
def test_the_residual_encoder_learns_resumes_and_exports(algo):
    run = train("resnet", algo)
    weights = toys.arrays(tutelage.resume(run, steps=5), "policy")
    assert weights["actor.trunk.cameras.0.residual.bias"].any()
    assert tutelage.export(run, out="policy.onnx")["difference"] < 1e-4


def test_a_frozen_encoder_sees_each_frame_once_and_the_run_needs_no_folder(monkeypatch):
    weights, encoded, encode = tiny_dino(), [], features._encoded
    monkeypatch.setattr(features, "_encoded", lambda *a: encoded.extend(a[2]) or encode(*a))
    frozen = {"trunk.frozen": True, "policy.window": 2, "data.options.observations": "obs/*"}
    run = train("dino", "iql", "cached", **frozen)
    distinct = len(np.unique(np.load("log.npz")["obs/camera"], axis=0))
    assert distinct <= len(encoded) < distinct + 2 * features.ROWS
    assert np.array_equal(last_bias(run), weights["layernorm.bias"])

    with monkeypatch.context() as patched:
        patched.setattr(cameras, "features", lambda *_: None)
        direct = tutelage.load(train("dino", "iql", "direct", **frozen))
    shutil.rmtree("dino")
    assert tutelage.load(run).act(SEEN) == pytest.approx(direct.act(SEEN), abs=1e-4)
    assert tutelage.resume(run, steps=5).updates == 5
    assert tutelage.export(run, out="policy.onnx")["difference"] < 1e-4


def test_fine_tuning_moves_pretrained_weights_slowly():
    before = tiny_dino()["layernorm.bias"]
    run = train("dino", **{"steps": 1, "learner.learning_rate": 0.01, "learner.weight_decay": 0})
    assert 0 < np.abs(last_bias(run) - before).max() < 1.1 * 0.01 * PACE
    with pytest.raises(InputError, match="earlier policy has the encoder"):
        train("resnet", init=run)


@pytest.mark.parametrize(
    ("make", "name", "cause"),
    [
        (dict, "resnet18", "There is no encoder or folder 'resnet18'"),
        (dict, "some/model", "could not be fetched from Hugging Face"),
        (lambda: Path("dino").mkdir(), "dino", "has no config.json"),
        (lambda: tiny_dino(model_type="clip"), "dino", "a kind of clip that Tutelage cannot run"),
        (lambda: tiny_dino(mlp_ratio=2), "dino", "does not match its config.json"),
        (lambda: tiny_dino() and Path("dino/model.safetensors").write_text("?"), "dino", "damaged"),
    ],
)
def test_a_model_that_cannot_be_used_gets_one_clear_error(make, name, cause, monkeypatch):
    def unreachable(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    make()
    with pytest.raises(InputError, match=cause):
        train(name)


def test_what_does_not_combine_is_refused(monkeypatch):
    with pytest.raises(InputError, match="the observations have none"):
        tutelage.train(toys.small("bc"), data=toys.linear(), settings={"trunk.encoder": "resnet"})
    with pytest.raises(InputError, match="random first weights"):
        train("resnet", **{"trunk.frozen": True})
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r"\[pretrained\]"):
        train("some/model")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("timm/resnet18.a1_in1k", {7: 0.9037, 8: 0.434, 9: 1.7445, 18: 0.2516, 23: 0.0168}),
        ("facebook/dinov2-small", {0: -1.3661, 1: 4.3489, 2: -3.3107, 3: -3.9265, 4: 2.1818}),
    ],
)
def test_a_published_model_gives_the_features_of_its_reference(name, expected):
    """Those of timm and of Transformers, in the last cell's first channels that are not 0."""
    try:
        huggingface_hub.hf_hub_download(name, "config.json")
    except Exception:
        pytest.skip("Hugging Face cannot be reached.")
    picture = filmed.picture(0.3, (70, 98, 3)) // np.uint8([1, 2, 3])
    found = np.asarray(pretrained.load(name).feature_map(picture[None] / np.float32(255)))
    assert found[0, -1, -1, list(expected)] == pytest.approx(list(expected.values()), abs=1e-3)


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (1, 2), (7, 2)])
def test_a_convolution_has_the_gradients_that_jax_works_out(side, stride):
    rng = np.random.default_rng(0)
    conv, x = Conv(3, 4, side, stride, rng), rng.normal(size=(2, 9, 12, 3)).astype("f")

    def plain(conv, x):
        padding, axes = [(side // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        y = jax.lax.conv_general_dilated(x, conv.kernel, (stride,) * 2, padding, None, None, axes)
        return y + conv.bias[None, None, None]

    ours, theirs = (
        jax.tree.leaves(jax.grad(lambda *a, f=f: jax.numpy.sin(f(*a)).sum(), (0, 1))(conv, x))
        for f in (Conv.__call__, plain)
    )
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4)
