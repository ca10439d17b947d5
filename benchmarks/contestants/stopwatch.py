"""How long a rate is timed for, and the timing of peers."""

import math
import os
import time

TRIAL = "SPEED_TRIAL" in os.environ
"""Whether the work is shrunk to the least that shows that a contestant runs."""

WINDOW = 0.05 if TRIAL else 2.0
"""Seconds."""


def rate(work, least):
    """The units a second of `work(units)`, in one call that about fills the window. It takes
    multiples of `least`. Earlier calls, which do not count, warm it up and find the size."""

    def timed(units):
        began = time.perf_counter()
        work(units)
        return time.perf_counter() - began

    work(least)
    units, seconds = least, timed(least)
    while True:
        units = least * math.ceil(units / least * WINDOW / seconds)
        if (seconds := timed(units)) >= WINDOW / 2:
            return units / seconds


def torch_rate(work, least):
    """The faster of one thread and a thread for each core."""
    import torch

    def with_threads(count):
        torch.set_num_threads(count)
        return rate(work, least)

    return max(map(with_threads, {1, cores()}))


def compiled_rate(iteration, state, steps):
    """Of a function from one state to the next that makes so many steps, looped inside JAX."""
    import jax

    loop = jax.jit(lambda state, n: jax.lax.fori_loop(0, n, lambda _, s: iteration(s), state))
    return rate(lambda units: jax.block_until_ready(loop(state, units // steps)), steps)


def cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
