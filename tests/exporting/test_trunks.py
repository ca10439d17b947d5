"""A user's trunk is exported or refused by name."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
import toys
import untrained
from equinox import nn
from gymnasium import spaces

from tutelage import InputError, Policy

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")

VECTOR, ROWS, ACTIONS = spaces.Box(-1, 1, (6,)), spaces.Box(-1, 1, (3, 4)), spaces.Box(-1, 1, (3,))
KEY = jax.random.key(0)
ACTIVATIONS = (
    "relu gelu silu elu selu softplus sigmoid leaky_relu softmax log_softmax glu mish hard_tanh "
    "relu6 hard_swish standardize soft_sign"
)


class Wrapped(eqx.Module):
    layers: list
    function: object

    def __call__(self, obs):
        found = self.function(obs, *self.layers)
        return jnp.concatenate([jnp.ravel(part) for part in found])


def activations(x):
    return [getattr(jax.nn, name)(x) for name in ACTIVATIONS.split()] + [jax.nn.gelu(x, False)]


def moves(x):
    picked = x[:, np.array([3, 0])], jnp.take(x, np.array([1, 99]), fill_value=2), x[::-1, ::2]
    made = jnp.pad(x, 1, constant_values=0.5), jnp.tile(x[0], 2), jnp.stack([x, x * x], 1).T
    return *picked, *made, x[-1] * x[1, 2], sum(jnp.unstack(x)), jnp.ones(2), x[:, 1:] > 0


def products(x):
    weights = np.linspace(-1, 1, 24, dtype="f").reshape(3, 2, 4)
    paired = jnp.einsum("abc,ac->ba", weights, x), jnp.einsum("abc,dc->dab", weights, x)
    return *paired, x @ x.T / 10, jnp.linalg.norm(x), x.min(0), jnp.sin(x) ** 3


def seeing(obs, conv, norm, most, mean):
    x = norm(conv(obs["camera"].transpose(2, 0, 1)))
    return most(x).mean(axis=2), mean(x)[:, ::3, ::3], obs["gear"], obs["nothing"]


def remembering(x, cell, attention, norm, dropout):
    last, each = jax.lax.scan(lambda h, row: (cell(row, h), h), jnp.zeros(5), x, reverse=True)
    return last, each, jax.vmap(norm)(attention(x, x, x)), dropout(x)


def scanning(x):
    """With constants, a carry of two parts, and results that the loop only passes on."""

    def step(carry, row):
        return (carry[0] * x[0] + row, carry[1]), (carry[0], row, x[1, 1])

    carry, each = jax.lax.scan(step, (x[2], x[0, 0]), x)
    halved, _ = jax.lax.scan(lambda h, _: (h / 2, None), x, length=3)
    return *carry, *each, halved, jax.lax.map(jnp.tanh, x)


SIGHT = spaces.Dict(camera=toys.IMAGE, gear=spaces.Discrete(3), nothing=spaces.Box(0, 1, (0,)))
CASES = {
    activations: (VECTOR, list),
    moves: (ROWS, list),
    products: (ROWS, list),
    scanning: (ROWS, list),
    seeing: (
        SIGHT,
        lambda: [
            nn.Conv2d(3, 4, (3, 2), stride=(2, 1), padding=((1, 0), (0, 1)), key=KEY),
            nn.GroupNorm(2, 4),
            nn.MaxPool2d(2, 2),
            nn.AvgPool2d(3, 2, padding=1),
        ],
    ),
    remembering: (
        ROWS,
        lambda: [
            nn.GRUCell(4, 5, key=KEY),
            nn.MultiheadAttention(2, 4, key=KEY),
            nn.LayerNorm(4),
            nn.Dropout(),
        ],
    ),
}


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_common_operations_are_translated(function):
    space, layers = CASES[function]
    trained = untrained.policy(space, ACTIONS, trunk=Wrapped(layers(), function))
    facts, _ = untrained.export(trained)
    assert 0 < facts["difference"] < 1e-4


@pytest.mark.parametrize("function", [activations, seeing, remembering])
def test_they_survive_the_rewriting_into_unitys_operators(function):
    space, layers = CASES[function]
    trained = untrained.policy(space, ACTIONS, trunk=Wrapped(layers(), function))
    assert untrained.export(trained, "unity", stateful=True)[0]["difference"] < 1e-4


def test_average_pooling_leaves_no_padding_to_the_runtime():
    space, layers = CASES[seeing]
    untrained.export(untrained.policy(space, ACTIONS, trunk=Wrapped(layers(), seeing)))
    nodes = {node.op_type: node for node in onnx.load("policy.onnx").graph.node}
    assert "pads" not in {a.name for a in nodes["AveragePool"].attribute}
    assert nodes["AveragePool"].input == nodes["Pad"].output


def test_a_trunk_shapes_the_actions():
    trunk = functools.partial(toys.Trunk, width=5)
    trained = untrained.policy(VECTOR, ACTIONS, trunk=trunk)
    obs = np.array(untrained.samples(VECTOR, 7))
    found = untrained.export(trained)[1](obs=obs)["action"]
    assert found.std(axis=0).min() > 1e-3
    np.testing.assert_allclose(found, list(map(Policy(trained).act, obs)), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "operation"),
    [
        (lambda x: [jnp.sort(x)], "`sort`"),
        (lambda x: [x[jnp.argmax(x)]], "`argmax` to compute int32"),
        (lambda x: [jax.lax.cond(x[0] > 0, jnp.sin, jnp.cos, x)], "`cond`"),
    ],
)
def test_any_other_is_refused_by_name(function, operation, here):
    trained = untrained.policy(VECTOR, ACTIONS, trunk=Wrapped([], function))
    with pytest.raises(InputError, match=f"trunk <object Wrapped> cannot be exported.*{operation}"):
        untrained.export(trained)
    assert not any(here.iterdir())
