"""Running an exported graph beside the policy that it came from.

Before the file is written, onnxruntime and Python act on 32 made-up observations, in batches of
several sizes, with masks and with far outliers. Their choices must be equal, unless the scores tie
to within 1e-4. Continuous actions must agree to 1e-4, or for actions wider than ±1 to that share of
their size; a difference above 1e-4 then gives a warning. A failed export writes nothing and
replaces nothing.
"""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import onnx
from gymnasium import spaces
from jaxtyping import Array, Bool, Float

from tutelage.core import registry
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import History, Inputs
from tutelage.core.errors import RunError, describe
from tutelage.core.form import recall
from tutelage.core.tree import Tree
from tutelage.exporting import probes
from tutelage.exporting.graph import BATCH, ports
from tutelage.exporting.probes import DRAWN_NOISE, Draft, Probe
from tutelage.nets.actor import Actor
from tutelage.nets.chunk_flow import ChunkFlow
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.trained import Trained

TOLERANCE = 1e-4

CLOSE_CALL = 1e-5
"""The relative gap between two proposals' values within which either may be picked."""


def session(model: bytes) -> Any:
    """onnxruntime on one thread, with its reports of usage turned off."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read on import.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def check(trained: Trained, draft: Draft, model: onnx.ModelProto) -> float:
    """The largest difference in a continuous action of a stateless graph. Raises unless it
    agrees with Python."""
    probe, codec = probes.draw(trained), trained.blueprint.form.outputs(trained.blueprint.actions)
    expected, logits = _in_python(trained, probe)
    outputs = runner(trained, draft, model)(probe)
    found = draft.read(outputs, probe)
    sound = np.isfinite(expected).all(axis=1) & np.isfinite(logits).all(axis=(1, 2))
    check_sound(sound)
    choices, logits = (found.discrete - codec.starts)[sound], logits[sound]
    chosen = np.take_along_axis(logits, choices[..., None], 2)[..., 0]
    check_choices(trained, ~is_tied(logits.max(axis=2), chosen))
    return check_continuous(trained, codec, found.continuous[sound], expected[sound])


def runner(
    trained: Trained, draft: Draft, model: onnx.ModelProto
) -> Callable[[Probe], dict[str, np.ndarray]]:
    """A function that gives the graph's outputs for a probe, which it runs in several batches."""
    model = _with_given_noise(model, trained.networks.actor.noise_width)
    stored = model.SerializeToString()
    inputs, outputs = ports(model.graph.input), list(ports(model.graph.output))
    with _must_run(trained):
        onnx.checker.check_model(stored, full_check=True)
        runtime = session(stored)

    def run(probe: Probe) -> dict[str, np.ndarray]:
        batches = []
        for start, stop in itertools.pairwise(np.cumsum((0, *probes.BATCHES))):
            given = draft.feed(probe.take(slice(start, stop)))
            with _must_run(trained):
                batches.append(runtime.run(outputs, {n: given[n] for n in inputs if n in given}))
        return dict(zip(outputs, map(np.concatenate, zip(*batches, strict=True)), strict=True))

    return run


def is_tied(best: Any, chosen: Any) -> Any:
    """Where a choice's logit is so near the best that rounding may decide between them."""
    return (best - chosen <= TOLERANCE) | (best - chosen <= TOLERANCE * abs(best))


def is_clear(actor: Actor, inputs: Inputs, noise: Any) -> Any:
    """The rows in which rounding cannot decide which proposal a picker takes."""
    if actor.picker is None or not isinstance(actor.flow, ChunkFlow):
        return True
    _, values = actor.picker.propose(actor.flow, actor.bounded, actor.hidden(inputs), noise)
    best = values.max(axis=1, keepdims=True)
    return ~((values < best) & (best - values <= CLOSE_CALL * (1 + abs(best)))).any(axis=1)


def check_sound(sound: Bool[np.ndarray, " rows"]) -> None:
    """A trunk may overflow on an outlier, and then there is nothing to agree with."""
    if 2 * sound.sum() < len(sound):
        raise RunError(
            "The policy gives NaN or infinity for ordinary observations, so no file was written. "
            "Export an earlier checkpoint, or train it again."
        )


def check_choices(trained: Trained, wrong: Bool[np.ndarray, "rows branches"]) -> None:
    if wrong.any():
        count = f"{wrong.any(axis=1).sum()} of {len(wrong)}"
        raise failure(trained, f"chooses other actions than Python for {count} observations")


def check_continuous(
    trained: Trained,
    codec: ActionCodec,
    found: Float[np.ndarray, "rows dims"],
    expected: Float[np.ndarray, "rows dims"],
) -> float:
    """The largest difference. `found` has the environment's units, and `expected` the policy's."""
    exact = np.clip(codec.centre + codec.scale * expected, codec.low, codec.high)
    difference = np.maximum(np.abs(found - exact) - _rounding(codec), 0)
    # Float32 has seven digits, so what it can hold depends on the size of the actions.
    size = np.maximum(np.maximum(1, codec.scale), np.abs(exact - codec.centre))
    if not (difference <= TOLERANCE * size + 3e-7 * np.abs(exact)).all():
        raise failure(trained, f"differs from Python by {difference.max():.2g}")
    return float(difference.max(initial=0))


def _in_python(trained: Trained, probe: Probe) -> tuple[np.ndarray, np.ndarray]:
    blueprint = trained.blueprint
    join = blueprint.observations.join
    frames = [join([leaf[:, n] for leaf in probe.leaves]) for n in range(blueprint.form.window)]
    obs = History(frames[-1], recall(frames, blueprint.step.moving))
    normalizer, noise = trained.statistics.normalizer(), blueprint.form.noise * probe.noise
    with jax.default_matmul_precision("highest"):  # A GPU would keep only ten bits.
        continuous, logits = _best(trained.networks.actor, normalizer, obs, probe.mask, noise)
    return np.asarray(continuous), np.asarray(logits)


@eqx.filter_jit
def _best(
    actor: Actor, normalizer: Normalizer, obs: Tree, mask: Any, noise: Any
) -> tuple[Float[Array, "rows dims"], Float[Array, "rows branches widest"]]:
    inputs = normalizer(obs)
    logits = actor.distribution(actor.hidden(inputs), mask, noise).logits
    logits = jnp.where(jnp.reshape(is_clear(actor, inputs, noise), (-1, 1, 1)), logits, jnp.nan)
    return actor.best(inputs, mask, noise).continuous, logits


@contextlib.contextmanager
def _must_run(trained: Trained) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise failure(trained, f"does not run ({describe(error)})") from None


def _with_given_noise(model: onnx.ModelProto, width: int) -> onnx.ModelProto:
    """Noise that a graph draws for itself could not be repeated in Python."""
    draws = [n for n, node in enumerate(model.graph.node) if node.op_type == "RandomNormalLike"]
    if not draws:
        return model
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    node = copy.graph.node[draws[0]]
    node.op_type, node.input[0] = "Identity", DRAWN_NOISE
    copy.graph.input.append(
        onnx.helper.make_tensor_value_info(DRAWN_NOISE, onnx.TensorProto.FLOAT, [BATCH, width])
    )
    return copy


def _rounding(codec: ActionCodec) -> Float[np.ndarray, " dims"]:
    """How far each dimension may rightly lie from its unrounded value."""
    boxes = [leaf for leaf in codec.layout.leaves if isinstance(leaf, spaces.Box)]
    halves = [np.full(box.low.size, 0.5 * (box.dtype.kind != "f")) for box in boxes]
    return np.concatenate([np.zeros(0), *halves])


def failure(trained: Trained, how: str) -> RunError:
    trunk = trained.blueprint.trunk
    cause = "This is a fault in Tutelage"
    if trunk is not None:
        cause = f"Look in the trunk {registry.name_of(trunk)} for a step that magnifies rounding"
    return RunError(
        f"The exported policy {how}, so no file was written. {cause}; tutelage.load still works."
    )
