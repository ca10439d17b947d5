import json

import equinox as eqx
import jax
import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage import InputError
from tutelage.nets.layers import Convolution
from tutelage.nets.trunk import Camera, Sensor


@pytest.mark.parametrize("stride", [2, 4])
def test_our_convolution_is_a_convolution_with_its_gradients(stride):
    rng = np.random.default_rng(0)
    layer, x = Convolution(3, 5, stride, rng), rng.normal(size=(2, 19, 22, 3)).astype(np.float32)

    def usual(layer, x):
        # The weights go by cell (down, across), then by pixel in the cell, then by channel.
        cells = layer.kernel.weight.reshape(2, 2, stride, stride, 3, 5)
        kernel = cells.transpose(0, 2, 1, 3, 4, 5).reshape(2 * stride, 2 * stride, 3, 5)
        y = jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        return y + layer.kernel.bias[None, None, None]

    np.testing.assert_allclose(layer(x), usual(layer, x), atol=1e-4)
    ours, theirs = (
        jax.tree.leaves(jax.grad(lambda *a, f=f: jax.numpy.sin(f(*a)).sum(), (0, 1))(layer, x))
        for f in (Convolution.__call__, usual)
    )
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-3)


def test_white_becomes_one_once():
    for space, white in ((toys.IMAGE, 255), (spaces.Box(0, 1, (20, 24, 3)), 1)):
        assert Sensor.of(space)(np.full((1, 20, 24, 3), white, space.dtype)).max() == 1


def test_discrete_observations_count_from_their_start():
    assert Sensor.of(spaces.Discrete(2, start=-1))(np.array([-1, 0])).tolist() == [[1, 0], [0, 1]]


def test_channels_first_and_last_give_the_same_features():
    image = np.zeros((1, 36, 48, 3), np.float32)
    image[0, 5, 40, 1] = 1
    last, first = (Camera(shape, np.random.default_rng(0)) for shape in ((36, 48, 3), (3, 36, 48)))
    np.testing.assert_allclose(first(image.transpose(0, 3, 1, 2)), last(image), atol=1e-6)
    assert not np.allclose(last(0 * image), last(image))


@pytest.mark.parametrize("how", ["path", "registered", "class", "object"])
def test_a_trunk_of_ones_own_trains_and_is_named_again_to_load(how, here):
    tutelage.register("trunk", "mine", toys.Trunk)
    built = toys.Trunk(spaces.Box(-1, 1, (2,)), key=jax.random.key(5), width=12)
    trunk = {"path": "toys:Trunk", "registered": "mine", "class": toys.Trunk, "object": built}[how]
    settings = {} if how == "object" else {"trunk.options.width": 12}
    run = tutelage.train(data=toys.linear(), trunk=trunk, steps=600, settings=settings)
    assert toys.arrays(run, "policy")["actor.body.linear.0.weight"].shape == (12, 64)
    assert tutelage.load(run, trunk=trunk).act([0.5, 0.1]) == pytest.approx(0.4, abs=0.1)
    with pytest.raises(InputError, match="name the trunk again"):
        tutelage.load(run)
    if how == "object":
        with pytest.raises(InputError, match=r"'trunk\.name' was <object Trunk>"):
            tutelage.resume(run, steps=700)
    assert (
        tutelage.resume(
            run, steps=700, settings={"trunk": built} if how == "object" else {}
        ).updates
        == 700
    )


def test_loading_imports_nothing_that_the_run_names(here):
    run = tutelage.train(data=toys.linear(), steps=1)
    (here / "planted.py").write_text("open('marker', 'w')\nTrunk = None")
    record = next(run.path.glob("checkpoints/*/checkpoint.json"))
    values = json.loads(record.read_text())
    values["policy"]["trunk"] = "planted:Trunk"
    record.write_text(json.dumps(values))
    with pytest.raises(InputError, match="planted:Trunk"):
        tutelage.load(run)
    assert not (here / "marker").exists()


@pytest.mark.parametrize(
    ("trunk", "message"),
    [
        ({"name": "toys:Trunk", "options": {"wdth": 3}}, "unexpected keyword argument 'wdth'"),
        (eqx.nn.Linear(7, 3, key=jax.random.key(0)), r"one observation of shape \[2\]"),
        (lambda space, key: "text", "not an equinox.Module"),
    ],
)
def test_a_trunk_that_cannot_work_is_refused_before_anything_is_written(trunk, message, here):
    with pytest.raises(InputError, match=message):
        tutelage.train(data=toys.linear(), trunk=trunk, out="run")
    assert not (here / "run").exists()
