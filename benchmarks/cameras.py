"""What learning from a 640 × 480 camera costs, and how exact the pretrained encoders are.

    python benchmarks/cameras.py scale|step|encoders

scale: the robot's four episodes repeated to 100, with an empty cache and then a full one.
step: one step of the exported policy, from the camera's own frame.
encoders: their features in JAX and in ONNX, beside those of timm and Transformers.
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
        {job.__name__: job for job in (scale, step, encoders)}[sys.argv[1]]()
