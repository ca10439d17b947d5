"""From an observation of any space to one vector of features."""

import copy
import inspect
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float, Shaped

from tutelage.core import frames, registry, tree
from tutelage.core.batch import History, Inputs
from tutelage.core.conform import Layout
from tutelage.core.errors import InputError, describe
from tutelage.core.spaces import Space, choices, is_image
from tutelage.core.tree import Tree
from tutelage.nets.encoders.encoder import Encoder
from tutelage.nets.encoders.keypoints import Keypoints
from tutelage.nets.foreign import Foreign
from tutelage.nets.layers import Convolution, Dense

PixelRanges: TypeAlias = Sequence[tuple[float, float] | None]

CAMERA_WIDTH = 128

PACE = 0.1
"""A Camera's dense layer is stored this much too large and scaled down in use, which slows its
learning by the same factor. Its thousands of inputs move in step, and at the rate that suits
vectors they would saturate the layers after it."""


@dataclass(frozen=True)
class Sensor:
    """How one leaf of the observation becomes floats."""

    shape: tuple[int, ...]
    """Of the floats."""
    is_image: bool = False
    white: float = 1.0
    black: float = 0.0
    """The pixel values that become 1 and 0."""
    branches: tuple[tuple[int, int], ...] = ()
    """The first value and the count of each discrete part, which becomes one-hot."""

    @classmethod
    def of(cls, space: Space) -> "Sensor":
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            starts, counts = (values.tolist() for values in choices(space))
            return cls((sum(counts),), branches=tuple(zip(starts, counts, strict=True)))
        if isinstance(space, spaces.Box) and is_image(space):
            high = float(space.high.max())
            return cls(space.shape, is_image=True, white=high if 0 < high <= 2**16 else 1.0)
        return cls(space.shape or ())

    @classmethod
    def all_of(cls, layout: Layout, ranges: PixelRanges) -> tuple["Sensor", ...]:
        """The ranges are those of one observation, and repeat through a window."""
        pairs = zip(map(cls.of, layout.leaves), itertools.cycle(ranges or [None]), strict=False)
        return tuple(s if r is None else replace(s, black=r[0], white=r[1]) for s, r in pairs)

    @property
    def is_picture(self) -> bool:
        """Whether it is an image that an Encoder can take."""
        return self.is_image and frames.sides_of(self.shape, np.uint8) is not None

    def __call__(self, x: Shaped[Array, "rows *raw"]) -> Float[Array, "rows *shape"]:
        if not self.branches:
            x = x.astype(jnp.float32)
            return (x - self.black if self.black else x) / (self.white - self.black)
        columns = x.reshape(len(x), -1).T
        codes = [
            jax.nn.one_hot(column - start, count, dtype=jnp.float32)
            for column, (start, count) in zip(columns, self.branches, strict=True)
        ]
        return jnp.concatenate(codes, axis=1)


class Camera(eqx.Module):
    """Convolutions down to about 10 × 10, then a dense layer. The shorter end axis is channels."""

    convolutions: tuple[Convolution, ...]
    dense: Dense
    width: int = eqx.field(static=True)

    def __init__(
        self, shape: tuple[int, ...], rng: np.random.Generator, features: int = CAMERA_WIDTH
    ):
        _, height, width, channels = channels_last(np.empty((0, *shape))).shape
        convolutions: list[Convolution] = []
        while len(convolutions) < 2 or min(height, width) > 12:
            stride = 4 if min(height, width) >= 48 else 2
            filters = 32 if convolutions else 16
            convolutions.append(Convolution(channels, filters, stride, rng))
            height, width, channels = height // stride - 1, width // stride - 1, filters
        self.convolutions, self.width = tuple(convolutions), features
        self.dense = Dense(height * width * channels + 1, self.width, rng, gain=math.sqrt(2) / PACE)

    def __call__(self, image: Float[Array, "rows *shape"]) -> Float[Array, "rows features"]:
        # A bright background would swamp small objects, so brightness takes a path of its own.
        x = channels_last(image)
        brightness = x.mean(axis=(1, 2, 3))
        x = x - brightness[:, None, None, None]
        for convolution in self.convolutions:
            x = jax.nn.leaky_relu(convolution(x))
        x = jnp.concatenate([x.reshape(len(x), -1), 10 * brightness[:, None] - 5], axis=1)
        return jax.nn.leaky_relu(PACE * self.dense(x))


def channels_last(images: Any) -> Any:
    if images.ndim == 3:
        return images[..., None]
    return images.transpose(0, 2, 3, 1) if frames.is_channels_first(images.shape[1:]) else images


class StandardTrunk(eqx.Module):
    """The features of each image, side by side with all the vectors. An image has a Camera of its
    own, unless it is a picture and there is an Encoder for those, or they are to be `residual`."""

    cameras: tuple[Camera | Keypoints | None, ...]
    encoder: Encoder | None
    sensors: tuple[Sensor, ...] = eqx.field(static=True)
    frozen: bool = eqx.field(static=True)

    def __init__(
        self,
        layout: Layout,
        rng: np.random.Generator,
        ranges: PixelRanges = (),
        encoder: Encoder | None = None,
        residual: bool = False,
        camera_width: int = CAMERA_WIDTH,
    ):
        def camera(sensor: Sensor) -> Camera | Keypoints | None:
            if sensor.is_picture and residual:
                _, height, width, channels = channels_last(np.empty((0, *sensor.shape))).shape
                return Keypoints(height, width, channels, rng)
            shared = encoder is not None and sensor.is_picture
            if shared or not sensor.is_image:
                return None
            return Camera(sensor.shape, rng, camera_width)

        self.frozen, self.encoder = False, encoder
        self.sensors = Sensor.all_of(layout, ranges)
        self.cameras = tuple(map(camera, self.sensors))

    @property
    def widths(self) -> list[int]:
        """Of each leaf's features."""
        deep = 0 if self.encoder is None else self.encoder.architecture.width
        return [
            camera.width if camera else deep if s.is_image else math.prod(s.shape)
            for s, camera in zip(self.sensors, self.cameras, strict=True)
        ]

    @property
    def width(self) -> int:
        return sum(self.widths)

    def __call__(self, obs: Tree) -> Float[Array, "rows width"]:
        """A frozen encoder's features may stand in place of its pictures."""
        pairs = enumerate(zip(tree.leaves(obs), self.sensors, strict=True))
        features = [
            x if s.is_image and x.ndim == 2 else self.features(n, s(x)) for n, (x, s) in pairs
        ]
        return jnp.concatenate(features, axis=1)

    def sense(self, obs: Tree) -> list[Float[Array, "rows *shape"]]:
        return [sensor(x) for x, sensor in zip(tree.leaves(obs), self.sensors, strict=True)]

    def encode(self, sensed: list[Float[Array, "rows *shape"]]) -> Float[Array, "rows width"]:
        return jnp.concatenate([self.features(*each) for each in enumerate(sensed)], axis=1)

    def features(self, leaf: int, x: Float[Array, "rows *shape"]) -> Float[Array, "rows width"]:
        if isinstance(camera := self.cameras[leaf], Camera):
            return camera(x)
        if (network := camera or self.encoder) and self.sensors[leaf].is_image:
            return network(channels_last(x))
        return x.reshape(len(x), math.prod(x.shape[1:]))


class UserTrunk(eqx.Module):
    """A user's Equinox module, which maps one observation, as floats, to a vector."""

    module: Foreign
    sensors: tuple[Sensor, ...] = eqx.field(static=True)
    width: int = eqx.field(static=True)
    frozen: bool = eqx.field(static=True)

    def __init__(
        self,
        layout: Layout,
        rng: np.random.Generator,
        trunk: Any,
        options: Mapping[str, Any],
        ranges: PixelRanges = (),
    ):
        name, self.frozen = registry.name_of(trunk), False
        module = _instantiate(registry.resolve("trunk", trunk), name, layout.space, rng, options)
        self.module = Foreign(module)
        self.sensors = Sensor.all_of(layout, ranges)
        example = layout.join([jax.ShapeDtypeStruct(s.shape, jnp.float32) for s in self.sensors])
        try:
            out = jax.eval_shape(lambda obs: self.module.whole()(obs), example)
            (self.width,) = out.shape
        except Exception as error:
            shapes = layout.join([list(sensor.shape) for sensor in self.sensors])
            raise InputError(
                f"The trunk {name} must map one observation of shape {shapes} to one vector, "
                f"but calling it failed ({describe(error)})."
            ) from error

    def __call__(self, obs: Tree) -> Float[Array, "rows width"]:
        floats = [sensor(x) for x, sensor in zip(tree.leaves(obs), self.sensors, strict=True)]
        features: Array = jax.vmap(self.module.whole())(tree.rebuild(obs, floats))
        return features


Trunk: TypeAlias = StandardTrunk | UserTrunk


def encode(trunk: Trunk, inputs: Inputs) -> Float[Array, "rows width"]:
    """The trunk's features, followed by any past actions."""
    if not isinstance(inputs, History):
        return trunk(inputs)
    features = trunk(inputs.frames)
    return features if inputs.actions is None else jnp.hstack([features, inputs.actions])


def with_frozen(trunk: Trunk, frozen: bool) -> Trunk:
    """The same weights, which optimisers leave alone if they are `frozen`."""
    marked = copy.copy(trunk)
    object.__setattr__(marked, "frozen", frozen)
    return marked


def is_frozen(node: object) -> bool:
    return isinstance(node, StandardTrunk | UserTrunk) and node.frozen


def _instantiate(
    trunk: Any, name: str, space: Space, rng: np.random.Generator, options: Mapping[str, Any]
) -> Any:
    if isinstance(trunk, eqx.Module):
        if options:
            raise InputError(
                f"The trunk {name} is already built, so it cannot take trunk.options. "
                "Name its class instead, or leave the options out."
            )
        return trunk
    key = jax.random.key(int(rng.integers(2**31)))
    try:
        inspect.signature(trunk).bind(space, key=key, **options)
        module = trunk(space, key=key, **options)
    except Exception as error:
        raise InputError(
            f"Cannot make the trunk {name} ({describe(error)}). It is called as "
            "trunk(observation_space, key=key, **options): check it and trunk.options."
        ) from error
    if not isinstance(module, eqx.Module):
        raise InputError(f"The trunk {name} gave a {type(module).__name__}, not an equinox.Module.")
    return module
