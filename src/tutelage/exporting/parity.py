"""Running an exported graph beside the policy that it came from."""

import itertools
import os
from typing import Any

import equinox as eqx
import jax
import numpy as np
import onnx
from gymnasium import spaces
from jaxtyping import Array, Float

from tutelage.core import registry
from tutelage.core.actions import ActionCodec
from tutelage.core.batch import Action, History
from tutelage.core.errors import RunError, describe
from tutelage.core.form import recall
from tutelage.core.tree import Tree
from tutelage.exporting import probes
from tutelage.exporting.graph import BATCH, ports
from tutelage.exporting.probes import Draft, Probe
from tutelage.nets.actor import Actor
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.trained import Trained

TOLERANCE = 1e-4


def session(model: bytes) -> Any:
    """onnxruntime on one thread, with its reports of usage turned off."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read on import.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def check(trained: Trained, draft: Draft, model: onnx.ModelProto) -> float:
    """The largest difference in a continuous action. Raises unless the two agree."""
    probe, codec = probes.draw(trained), trained.blueprint.form.outputs(trained.blueprint.actions)
    expected, logits = _in_python(trained, probe)
    try:
        found = _in_onnx(draft, model, probe)
    except Exception as error:
        raise _failure(trained, f"does not run ({describe(error)})") from None
    # A trunk may overflow on an outlier, and then there is nothing to agree with.
    sound = np.isfinite(expected).all(axis=1) & np.isfinite(logits).all(axis=(1, 2))
    if 2 * sound.sum() < len(sound):
        raise RunError(
            "The policy gives NaN or infinity for ordinary observations, so no file was written. "
            "Export an earlier checkpoint, or train it again."
        )
    choices, logits = (found.discrete - codec.starts)[sound], logits[sound]
    best, chosen = logits.max(axis=2), np.take_along_axis(logits, choices[..., None], 2)[..., 0]
    if (wrong := best - chosen > TOLERANCE * np.maximum(1, np.abs(best))).any():
        count = f"{wrong.any(axis=1).sum()} of {len(wrong)}"
        raise _failure(trained, f"chooses otherwise than Python for {count} observations")
    exact = np.clip(codec.centre + codec.scale * expected[sound], codec.low, codec.high)
    difference = np.maximum(np.abs(found.continuous[sound] - exact) - _rounding(codec), 0)
    # Float32 has seven digits, so what it can hold depends on the size of the actions.
    size = np.maximum(np.maximum(1, codec.scale), np.abs(exact - codec.centre))
    if not (difference <= TOLERANCE * size + 3e-7 * np.abs(exact)).all():
        raise _failure(trained, f"differs from Python by {difference.max():.2g}")
    return float(difference.max(initial=0))


def _in_python(trained: Trained, probe: Probe) -> tuple[np.ndarray, np.ndarray]:
    blueprint = trained.blueprint
    join = blueprint.observations.join
    frames = [join([leaf[:, n] for leaf in probe.leaves]) for n in range(blueprint.form.window)]
    obs = History(frames[-1], recall(frames, blueprint.step.moving))
    normalizer = trained.statistics.normalizer()
    with jax.default_matmul_precision("highest"):  # A GPU would keep only ten bits.
        continuous, logits = _best(trained.networks.actor, normalizer, obs, probe.mask, probe.noise)
    return np.asarray(continuous), np.asarray(logits)


@eqx.filter_jit
def _best(
    actor: Actor, normalizer: Normalizer, obs: Tree, mask: Any, noise: Any
) -> tuple[Float[Array, "rows dims"], Float[Array, "rows branches widest"]]:
    return actor.best(normalizer(obs), mask, noise).continuous, actor(normalizer(obs), mask).logits


def _in_onnx(draft: Draft, model: onnx.ModelProto, probe: Probe) -> Action:
    model = _with_given_noise(model, probe.noise.shape[1])
    stored = model.SerializeToString()
    onnx.checker.check_model(stored, full_check=True)
    runtime, batches = session(stored), []
    inputs, outputs = ports(model.graph.input), list(ports(model.graph.output))
    for start, stop in itertools.pairwise(np.cumsum((0, *probes.BATCHES))):
        rows = probe.take(slice(start, stop))
        given = {"noise": rows.noise} | draft.feed(rows)
        found = runtime.run(outputs, {name: given[name] for name in inputs if name in given})
        batches.append(draft.read(dict(zip(outputs, found, strict=True)), rows))
    return Action(*map(np.concatenate, zip(*batches, strict=True)))


def _with_given_noise(model: onnx.ModelProto, width: int) -> onnx.ModelProto:
    """Noise that a graph draws for itself could not be repeated in Python."""
    draws = [n for n, node in enumerate(model.graph.node) if node.op_type == "RandomNormalLike"]
    if not draws:
        return model
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    node = copy.graph.node[draws[0]]
    node.op_type, node.input[0] = "Identity", "noise"
    copy.graph.input.append(
        onnx.helper.make_tensor_value_info("noise", onnx.TensorProto.FLOAT, [BATCH, width])
    )
    return copy


def _rounding(codec: ActionCodec) -> Float[np.ndarray, " dims"]:
    """How far each dimension may rightly lie from its unrounded value."""
    boxes = [leaf for leaf in codec.layout.leaves if isinstance(leaf, spaces.Box)]
    halves = [np.full(box.low.size, 0.5 * (box.dtype.kind != "f")) for box in boxes]
    return np.concatenate([np.zeros(0), *halves])


def _failure(trained: Trained, how: str) -> RunError:
    trunk = trained.blueprint.trunk
    cause = "This is a fault in Tutelage"
    if trunk is not None:
        cause = f"Look in the trunk {registry.name_of(trunk)} for a step that magnifies rounding"
    return RunError(
        f"The exported policy {how}, so no file was written. {cause}; tutelage.load still works."
    )
