"""What learning from cameras costs and achieves, and how exact the pretrained encoders are.

    python benchmarks/cameras.py scale|commands|step|encoders|held_out|gail

scale: the robot's four episodes repeated to 100, with an empty cache and then a full one.
commands: inspect, convert and evaluate on the same 100 episodes.
step: one step of the exported policy, from the camera's own frame.
encoders: their features in JAX and in ONNX, beside those of timm and Transformers.
held_out: the error over a chunk on each of the robot's episodes, after learning from the others.
gail: imitating from pixels with no actions, and so no cloning.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import chase
import numpy as np
import onnxruntime
import peers
import pyarrow as pa
import pyarrow.parquet as pq

import tutelage

ROBOT = peers.SAMPLES / "human" / "g1_camera"
MODELS = "timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "facebook/dinov2-small"

TRAIN = """
import json, sys, time, tutelage
times = {}
def note(metrics):
    times[metrics["updates"]] = time.time()
settings = {"log_every": 5, "data.stream": json.loads(sys.argv[2])}
tutelage.train(algo="bc", data=sys.argv[1], steps=750, settings=settings, callback=note, quiet=True)
print(json.dumps([times[5], 700 / (times[750] - times[50])]))
"""


def repeated(folder, episodes):
    """Each video is a copy, since links would share their frames in the cache."""
    info = json.loads((ROBOT / "meta/info.json").read_text()) | {"total_episodes": episodes}
    (folder / "meta").mkdir(parents=True)
    (folder / "meta/info.json").write_text(json.dumps(info))
    for number in range(episodes):
        for file in ROBOT.rglob(f"episode_{number % 4:06d}.*"):
            copy = folder / file.relative_to(ROBOT).with_stem(f"episode_{number:06d}")
            copy.parent.mkdir(parents=True, exist_ok=True)
            if file.suffix == ".mp4":
                shutil.copyfile(file, copy)
                continue
            table = pq.read_table(file).drop_columns(["episode_index", "index"])
            pq.write_table(
                table.append_column("episode_index", pa.repeat(number, len(table))), copy
            )
    return folder


def scale():
    data, cache = repeated(Path("robot"), 100), {"XDG_CACHE_HOME": str(Path("cache").absolute())}
    print("| Run | Seconds to the fifth update | Updates a second | Peak memory |")
    runs = {"Empty cache": (data, "null"), "Again": (data, "null"), "In memory": (ROBOT, "false")}
    for name, arguments in runs.items():
        began, command = time.time(), [sys.executable, "-c", TRAIN, *arguments]
        child = subprocess.Popen(command, env=os.environ | cache, stdout=subprocess.PIPE)
        first, rate = json.loads(child.stdout.read())
        memory = os.wait4(child.pid, 0)[2].ru_maxrss / 2**20
        print(f"| {name} | {first - began:.0f} | {rate:.1f} | {memory:.2f} GiB |", flush=True)


def commands():
    data, cache = repeated(Path("robot"), 100), {"XDG_CACHE_HOME": str(Path("cache").absolute())}
    run = tutelage.train(algo="bc", data=ROBOT, steps=1, quiet=True)
    smaller = "--out", "shards", "--keep", "0-9"
    for words in (
        ["inspect", data],
        ["convert", data, *smaller],
        ["evaluate", run, "--data", data],
    ):
        began, command = time.time(), [sys.executable, "-m", "tutelage", *words]
        child = subprocess.Popen(command, env=os.environ | cache, stdout=sys.stderr)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        print(f"| {words[0]} | {time.time() - began:.0f} s | {usage.ru_maxrss / 2**20:.2f} GiB |")


def held_out():
    """In radians, as the root mean square over all joints and all steps of the chunks."""
    print("| Episode | With the camera | Without | Holding the last action | Holding the joints |")
    for number in range(4):
        errors, files = [], sorted(ROBOT.rglob("episode_*.parquet"))
        held = files.pop(number)
        for options in ({}, {"cameras": []}):
            settings = {"data.options": options}
            run = tutelage.train(algo="flow", data=files, settings=settings, seed=1, quiet=True)
            tutelage.export(run, out="chunks.onnx", stateful=False, force=True)
            (episode,) = tutelage.read(held, **options)
            session, seen = onnxruntime.InferenceSession("chunks.onnx"), episode.observations
            chunks = np.array([_chunk(session, seen, step) for step in range(1, len(episode) - 32)])
            steps = 1 + np.arange(len(chunks))
            wanted = episode.actions[steps[:, None] + np.arange(chunks.shape[1])]
            errors.append(chunks - wanted)
        errors += [still[:, None] - wanted for still in (episode.actions[steps - 1], seen[steps])]
        cells = " | ".join(f"{np.sqrt(np.mean(each**2)):.3f}" for each in errors)
        print(f"| {number}, chunks of {chunks.shape[1]} | {cells} |", flush=True)


def _chunk(session, seen, step):
    """From no noise."""
    shapes = {port.name: port.shape for port in session.get_inputs()}
    feed = {"noise": np.zeros((1, *shapes.pop("noise")[1:]), "f")}
    for name, shape in shapes.items():
        values = seen[name] if isinstance(seen, dict) else seen
        window = np.arange(step + 1 - shape[1], step + 1).clip(0)
        feed[name] = values[window if len(shape) > values.ndim else step][None]
    return session.run(None, feed)[0][0]


def gail():
    env, script = "Reach-v0", chase.steer_to_green
    tutelage.record(env=env, policy=script, episodes=100, out="demos", quiet=True)
    options = {"env": env, "data": "demos", "steps": 25_000, "settings": {"data.actions": False}}
    runs = [tutelage.train(algo="gail", seed=n, quiet=True, **options) for n in (1, 2, 3)]
    found = [tutelage.evaluate(each, env=env, episodes=100) for each in ("random", script, *runs)]
    print("| Random | Demonstrator | GAIL, seed 1 | 2 | 3 |")
    print("|", *(f"{each.return_mean:.1f} |" for each in found))


def step():
    for encoder in ("small", "resnet", MODELS[0], MODELS[2]):
        settings = {"trunk.encoder": encoder, "learner.batch_size": 1}
        run = tutelage.train(algo="bc", data=ROBOT, steps=1, settings=settings, quiet=True)
        tutelage.export(run, out="policy.onnx", force=True)
        session, times = onnxruntime.InferenceSession("policy.onnx"), []
        seen = {k: v[None] for k, v in tutelage.load(run).observation_space.sample().items()}
        for _ in range(200):
            began = time.perf_counter()
            session.run(None, seen)
            times.append(time.perf_counter() - began)
        print(f"| {encoder} | {1000 * np.median(times):.1f} ms |", flush=True)


def encoders():
    from tutelage.exporting import tracing
    from tutelage.exporting.graph import Graph
    from tutelage.nets.encoders import pretrained

    frames = tutelage.read(ROBOT, image_size=[160, 213])[0].observations["images.cam_high"][::100]
    np.save(pictures := Path("pictures.npy").absolute(), frames)
    x, out = frames / np.float32(255), Path("found.npy").absolute()
    print("| Encoder | Largest feature | Largest difference in JAX | In ONNX |")
    for name in MODELS:
        expected = np.load(peers.contest("timm", "reference_encoder.py", name, pictures, out))
        encoder, g = pretrained.load(name), Graph()
        g.output("y", tracing.call(g, encoder.feature_map, g.input("x", x.shape[1:], np.float32)))
        session = onnxruntime.InferenceSession(g.model({}).SerializeToString())
        found = encoder.feature_map(x), session.run(None, {"x": x})[0]
        ours, exported = (np.abs(each - expected).max() for each in found)
        print(
            f"| {name} | {np.abs(expected).max():.0f} | {ours:.1e} | {exported:.1e} |", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        {job.__name__: job for job in (scale, commands, step, encoders, held_out, gail)}[
            sys.argv[1]
        ]()
