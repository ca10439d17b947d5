"""The compiled path: many updates in one call, on rows that are already on the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from tutelage.core.batch import Batch
from tutelage.core.errors import RunError
from tutelage.nets.normalizer import Normalizer
from tutelage.parts.interfaces import Learner, Metrics, Tick


class Draws(NamedTuple):
    """All the chance in a series of updates. NumPy draws it faster than XLA does on a CPU."""

    rows: Int[np.ndarray, "updates batch"]
    keys: UInt32[np.ndarray, "updates 2"]

    @classmethod
    def of(cls, rows: Int[np.ndarray, "updates batch"], rng: np.random.Generator) -> "Draws":
        return cls(rows.astype(np.int32), rng.integers(2**32, size=(len(rows), 2), dtype=np.uint32))


class Ticker:
    """Holds a learner's state and applies updates to it. How they are grouped into calls makes
    no difference to the result.

    With `looped` false each update is a call of its own, since XLA's convolutions, which a user's
    trunk may hold, are many times slower inside a loop.
    """

    def __init__(self, learner: Learner[Any], state: Any, looped: bool) -> None:
        self.updates = 0
        self._learner, self._looped = learner, looped
        self._structure = jax.tree.structure(state)
        self.state = state
        self._names: list[str] = []
        self._sums, self._counted = np.zeros(()), 0
        self._burst = jax.jit(self._trace_burst)

    @property
    def state(self) -> Any:
        return jax.tree.unflatten(self._structure, self._leaves)

    @state.setter
    def state(self, state: Any) -> None:
        # Kept flat: taking modules apart for every call would cost more than a small update.
        self._leaves = jax.device_put(jax.tree.leaves(state))

    def run(self, table: Batch, normalizer: Normalizer, draws: Draws, span: range) -> None:
        """Make the updates that `span` picks from the draws."""
        for start in span[:1] if self._looped else span:
            stop = span.stop if self._looped else start + 1
            clock = np.array([start, stop, self.updates - start], np.int32)
            self._leaves, report = self._burst(self._leaves, table, normalizer, draws, clock)
            count, *sums = np.asarray(report, np.float64)
            self.updates += int(count)
            if not np.isfinite(sums).all():
                names = [n for n, v in zip(self._names, sums, strict=True) if not np.isfinite(v)]
                raise self._diverged(" and ".join(names[:3]))
            self._sums, self._counted = self._sums + sums, self._counted + int(count)

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """Keep the updates made within only if all went well and the state is finite."""
        before = self._leaves, self.updates
        try:
            yield
            if not all(np.isfinite(np.asarray(leaf)).all() for leaf in self._leaves):
                raise self._diverged("the weights")
        except BaseException:
            self._leaves, self.updates = before
            raise

    def take_metrics(self) -> dict[str, float]:
        """The mean of each metric since this was last called."""
        if not self._counted:
            return {}
        means = dict(zip(self._names, (self._sums / self._counted).tolist(), strict=True))
        self._sums, self._counted = np.zeros(()), 0
        return means

    def _diverged(self, what: str) -> RunError:
        return RunError(
            f"At update {self.updates}, {what} became NaN or infinite. Lower "
            "learner.learning_rate, and check any trunk or loss of your own."
        )

    def _trace_burst(
        self,
        leaves: list[Array],
        table: Batch,
        normalizer: Normalizer,
        draws: Any,
        clock: Int[Array, " 3"],
    ) -> tuple[list[Array], Float[Array, " 1+metrics"]]:
        start, stop, updates_before = clock

        @jax.jit  # So that it is traced once, though called both for its shapes and in the loop.
        def tick(leaves: list[Array], i: Int[Array, ""]) -> tuple[list[Array], Array]:
            batch = jax.tree.map(lambda c: c.at[draws.rows[i]].get(mode="promise_in_bounds"), table)
            state, metrics = self._learner.update(
                jax.tree.unflatten(self._structure, leaves),
                batch._replace(obs=normalizer(batch.obs)),
                Tick(jax.random.wrap_key_data(draws.keys[i]), updates_before + i),
            )
            return jax.tree.leaves(state), self._pack(metrics)

        if not self._looped:
            leaves, sums = tick(leaves, start)
            return leaves, jnp.append(1.0, sums)

        def step(carry: Any) -> Any:
            leaves, i, sums = carry
            leaves, metrics = tick(leaves, i)
            return leaves, i + 1, sums + metrics

        leaves, end, sums = jax.lax.while_loop(
            lambda carry: (carry[1] < stop) & jnp.isfinite(carry[2]).all(),
            step,
            (leaves, start, jnp.zeros_like(jax.eval_shape(tick, leaves, start)[1])),
        )
        return leaves, jnp.append(end - start, sums)

    def _pack(self, metrics: Metrics) -> Float[Array, " metrics"]:
        self._names = list(metrics)
        return jnp.array([jnp.mean(value) for value in metrics.values()], jnp.float32)
