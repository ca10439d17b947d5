"""The whole job on people's demonstrations of PushT: train, evaluate, export, and drive.

    pip install gym-pusht "pymunk<7"
    python examples/pusht.py pusht_keypoints.npz

The demonstrations are those of Chi et al. (2023), under D4RL's keys. Each observation is the
agent's position followed by the block's eight keypoints. It takes about three minutes on two cores.
"""

import sys

import control_loop
import gymnasium
import numpy as np

import tutelage


def simulator():
    env = gymnasium.make("gym_pusht:gym_pusht/PushT-v0", obs_type="environment_state_agent_pos")
    return gymnasium.wrappers.FlattenObservation(env)


def main(data, steps=None, episodes=100, rate=30):
    run = tutelage.train(algo="flow", data=data, env=simulator, steps=steps)
    found = tutelage.evaluate(run, env=simulator, episodes=episodes)
    print(f"Success {found.success_text}, score {found.best_reward_mean:.3f}")

    model = run.path / "policy.onnx"
    tutelage.export(run, out=model)

    succeeded, seconds = control_loop.drive(control_loop.load(model), simulator(), rate)
    outcome = "succeeded after" if succeeded else "ran out of time after"
    print(f"At {rate} Hz the exported policy {outcome} {len(seconds)} steps.")
    print(
        f"A step took it {1000 * np.median(seconds):.2f} ms, and {1000 * max(seconds):.2f} at most."
    )
    return run, seconds


if __name__ == "__main__":
    main(sys.argv[1])
