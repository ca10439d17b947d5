"""How long the Hopper clone takes to act on one observation, exported and in Python.

python benchmarks/acting.py [RUN]

Each is timed beside the least that the job could cost: three bare layers of the same size.
"""

import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from peers import SAMPLES

import tutelage
from tutelage.exporting.parity import session

CALLS, ROUNDS = 2000, 25

rng = np.random.default_rng(0)
w0, w1, w2 = (rng.normal(0, 0.1, size).astype("f") for size in ((11, 64), (64, 64), (64, 3)))
b0, b1, b2 = (rng.normal(0, 0.1, size).astype("f") for size in (64, 64, 3))


def in_numpy(x):
    return np.tanh(np.tanh(np.tanh(x @ w0 + b0) @ w1 + b1) @ w2 + b2)


def bare_graph():
    nodes, weights, names = [], [], ["obs", "x1", "x2", "action"]
    for n, (weight, bias) in enumerate(((w0, b0), (w1, b1), (w2, b2))):
        weights += map(numpy_helper.from_array, (weight, bias), (f"w{n}", f"b{n}"))
        nodes.append(helper.make_node("Gemm", [names[n], f"w{n}", f"b{n}"], [f"y{n}"]))
        nodes.append(helper.make_node("Tanh", [f"y{n}"], [names[n + 1]]))
    obs = helper.make_tensor_value_info("obs", TensorProto.FLOAT, ["batch", 11])
    action = helper.make_tensor_value_info("action", TensorProto.FLOAT, ["batch", 3])
    graph = helper.make_graph(nodes, "bare", [obs], [action], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


def compare(title, ours, bare, target):
    """In turns, so that both meet the same machine."""
    rounds = [[timeit.timeit(call, number=CALLS) for call in (ours, bare)] for _ in range(ROUNDS)]
    taken, least = np.median(rounds, axis=0) / CALLS * 1e6
    ratio = f"{taken / least:.2f} times (target: under {target})"
    print(f"{title}: {taken:.1f} µs against {least:.1f} µs, {ratio}")


demos = SAMPLES / "mujoco" / "hopper_demos.npz"
with tempfile.TemporaryDirectory() as folder:
    run, file = sys.argv[1] if sys.argv[1:] else Path(folder, "run"), Path(folder, "hopper.onnx")
    if not sys.argv[1:]:
        settings = {"evaluation.every": 0}
        tutelage.train(
            algo="bc", data=demos, env="Hopper-v4", out=run, settings=settings, quiet=True
        )
    tutelage.export(run, out=file)
    policy, exported, bare = tutelage.load(run), session(file.read_bytes()), session(bare_graph())

observation = tutelage.read(demos)[0].observations[100].astype(np.float64)  # As Hopper gives it.
single = observation.astype(np.float32)
given = {"obs": single[None]}
compare("onnxruntime", lambda: exported.run(None, given), lambda: bare.run(None, given), 1.5)
compare("policy.act", lambda: policy.act(observation), lambda: in_numpy(single), 6)
