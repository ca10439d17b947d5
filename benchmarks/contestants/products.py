"""The machine's GFLOP/s on square float32 matrices, with all cores: the best of NumPy and JAX."""

import jax
import numpy as np
from stopwatch import TRIAL, rate

SIDE = 256 if TRIAL else 2048


def gigaflops(multiply, matrix):
    def work(count):
        for _ in range(count):
            jax.block_until_ready(multiply(matrix, other))

    other = matrix + 1  # NumPy halves the work of some products of a matrix with itself.
    return 2 * SIDE**3 * rate(work, 1) / 1e9


noise = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
print(max(gigaflops(jax.jit(jax.numpy.matmul), jax.device_put(noise)), gigaflops(np.matmul, noise)))
