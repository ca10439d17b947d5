"""Driving a robot with an exported policy, at a steady rate. Tutelage need not be installed."""

import time

import numpy as np
import onnxruntime


def load(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def drive(model, robot, rate=30, seed=0):
    """One episode. `robot` has Gymnasium's `reset` and `step`; put your own drivers behind them.

    Gives whether it succeeded, and the seconds that the model took at each step.
    """
    shapes = {port.name: port.shape[1:] for port in model.get_inputs()}
    shapes |= {port.name: port.shape[1:] for port in model.get_overridable_initializers()}
    rng = np.random.default_rng(seed)
    state = np.zeros((1, *shapes["state"]), np.float32)  # It holds the rest of the chunk.
    (observation, _), succeeded, over, seconds = robot.reset(seed=seed), False, False, []
    due = time.perf_counter()
    while not over:
        began = time.perf_counter()
        inputs = {
            "obs": np.asarray(observation, np.float32)[None],
            "state": state,
            # The policy was evaluated with noise. Without any, it is apt to get stuck.
            "noise": rng.standard_normal((1, *shapes["noise"]), np.float32),
        }
        action, state = model.run(["action", "next_state"], inputs)
        seconds.append(time.perf_counter() - began)

        observation, _, terminated, truncated, info = robot.step(action[0])
        succeeded, over = succeeded or bool(info.get("is_success")), terminated or truncated

        # After a late step the loop goes on from now, rather than rush to catch up.
        due = max(due + 1 / rate, time.perf_counter())
        time.sleep(max(0, due - time.perf_counter()))
    return succeeded, seconds
