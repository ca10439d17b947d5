"""Running a stateful graph beside the policy's own step, through the start of some episodes.

A stateful model is checked on 32 episodes of 4 to 36 steps, with and without each optional input.
Where possible they are long enough to fill the window and to start a second chunk. At each step the
model is given Python's state, so that rounding cannot build up into a false alarm, and its next
state must agree to the same tolerance. That bounds the difference of one step only. A policy that
feeds on its own actions or memory can magnify rounding, so over a long episode the two may still
drift apart.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jaxtyping import Array, Bool, Float, Int

from tutelage.core.batch import Action, History
from tutelage.core.tree import Tree
from tutelage.exporting import parity, probes
from tutelage.exporting.parity import TOLERANCE
from tutelage.exporting.probes import Draft, Probe
from tutelage.maths.distributions import chosen
from tutelage.nets.actor import Actor
from tutelage.nets.normalizer import Normalizer
from tutelage.nets.step import PolicyStep, Previous, Stepped
from tutelage.nets.trained import Trained


def check(trained: Trained, draft: Draft, model: onnx.ModelProto) -> float:
    """The largest difference in a continuous action. Raises unless the two agree."""
    assert draft.state is not None
    step, codec = trained.blueprint.step, trained.blueprint.actions
    run, carry, largest = parity.runner(trained, draft, model), step.initial(probes.ROWS), 0.0
    for probe in probes.episodes(trained, draft.state.takes_previous_action):
        assert probe.past is not None
        probe = probe._replace(past=probe.past._replace(carry=carry))
        outputs = run(probe)
        found, found_carry = draft.read(outputs, probe), draft.state.read(outputs, probe)
        choices = found.discrete - codec.starts
        expected, carry, sound = _in_python(trained, probe, _planned(step, choices, found_carry))
        parity.check_sound(sound)
        parity.check_choices(trained, (choices != expected.discrete)[sound])
        continuous = found.continuous[sound], expected.continuous[sound]
        largest = max(largest, parity.check_continuous(trained, codec, *continuous))
        difference = np.abs(found_carry[sound] - carry[sound])
        if not (difference <= TOLERANCE * np.maximum(1, np.abs(carry[sound]))).all():
            how = f"gives a next state that differs from Python's by {difference.max():.2g}"
            raise parity.failure(trained, how)
        carry = np.where(sound[:, None], carry, np.float32(0))
    return largest


def _planned(
    step: PolicyStep,
    choices: Int[np.ndarray, "rows branches"],
    carry: Float[np.ndarray, "rows carry"],
) -> Int[np.ndarray, "rows chunk*branches"]:
    """The choices of the graph's chunk: the one taken, those queued, and 0 for those dropped."""
    (rows, branches), dims, taken = choices.shape, len(step.low), step.form.actions_taken
    planned = np.zeros((rows, step.form.chunk, branches))
    planned[:, 0] = choices
    queue = step.unpack(carry).queue.reshape(rows, taken - 1, dims + branches)
    planned[:, 1:taken] = queue[..., dims:]
    within = np.nan_to_num(planned).clip(0, np.array(step.branches) - 1)
    return np.asarray(within.reshape(rows, step.form.chunk * branches), np.int32)


def _in_python(
    trained: Trained, probe: Probe, planned: Int[np.ndarray, "rows chunk*branches"]
) -> tuple[Action, Float[np.ndarray, "rows carry"], Bool[np.ndarray, " rows"]]:
    """The action, the next carry, and the rows in which all is finite."""
    assert probe.past is not None
    blueprint, past = trained.blueprint, probe.past
    obs = blueprint.observations.join([leaf[:, 0] for leaf in probe.leaves])
    previous = Previous(blueprint.actions.encode(past.action), past.known[:, None].astype("f"))
    networks = blueprint.step, trained.networks.actor, trained.statistics.normalizer()
    with jax.default_matmul_precision("highest"):  # A GPU would keep only ten bits.
        results = _step(*networks, past.carry, obs, previous, probe.mask, probe.noise, planned)
    stepped, finite = jax.device_get(results)
    return stepped.action, stepped.carry, finite & np.isfinite(stepped.carry).all(axis=1)


@eqx.filter_jit
def _step(
    step: PolicyStep,
    actor: Actor,
    normalizer: Normalizer,
    carry: Any,
    obs: Tree,
    previous: Previous,
    mask: Any,
    noise: Any,
    planned: Any,
) -> tuple[Stepped, Bool[Array, " rows"]]:
    """The greedy step. Where a `planned` choice ties with the best, Python takes it too."""

    def choose(inputs: History, _: Array) -> tuple[Action, Bool[Array, " rows"]]:
        scaled = step.form.noise * noise
        best = actor.best(inputs, mask, scaled)
        logits = actor.distribution(actor.hidden(inputs), mask, scaled).logits
        ties = parity.is_tied(logits.max(axis=2), chosen(logits, planned))
        finite = jnp.isfinite(best.continuous).all(axis=1) & jnp.isfinite(logits).all(axis=(1, 2))
        finite &= parity.is_clear(actor, inputs, scaled)
        return best._replace(discrete=jnp.where(ties, planned, best.discrete)), finite

    return step(actor, normalizer, carry, obs, previous, choose)
