"""LeRobot's Diffusion Policy on PushT: train it against the clock, then score it.

Run it with the Python of a virtual environment that has `lerobot==0.3.2`, `gym-pusht` and
`pymunk<7`, and a torchvision that suits its torch. Both commands print one line of JSON for each
set of weights. With `--data pusht.zarr`, which needs `zarr`, it learns from pixels, through
LeRobot's ResNet-18 and random crops.

    python run_lerobot.py train --data pusht_keypoints.npz --minutes 50 --at 5 15 --out DIR
    python run_lerobot.py score DIR/*-minutes --episodes 200

The policy, its normalisation, its optimiser, its schedule and its sampler are LeRobot's own. Three
things differ from its training script, all in its favour: batches are cut from arrays in memory,
Adam is fused, and the schedule ends when the time does. The keypoints are scaled as the
agent's position is, which LeRobot's default configuration omits.

It takes a thread for each core that it may use. Give it idle ones: where another program shares
them, its threads wait for one another, and an update can take many times as long.
"""

import os

os.environ |= {"HF_HUB_OFFLINE": "1", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}

import argparse
import importlib.metadata
import json
import time
from collections.abc import Iterator
from pathlib import Path

import gymnasium
import numpy as np
import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.constants import ACTION, OBS_ENV_STATE, OBS_IMAGE, OBS_STATE
from lerobot.datasets.compute_stats import get_feature_stats
from lerobot.datasets.sampler import EpisodeAwareSampler
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig
from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy
from safetensors.torch import load_file, save_file

SIZES = {
    "default": {},
    "small": {
        "down_dims": (64, 128, 256),
        "noise_scheduler_type": "DDIM",
        "num_inference_steps": 10,
        "optimizer_lr": 1e-3,
    },
}
"""What each size changes in LeRobot's configuration."""

SEEN = {
    "environment_state": (OBS_ENV_STATE, PolicyFeature(FeatureType.ENV, (16,))),
    "pixels": (OBS_IMAGE, PolicyFeature(FeatureType.VISUAL, (3, 96, 96))),
}
"""What it may see beside the agent's position, by the simulator's name for it."""

STEPS = 300

SCHEDULE = 100_000
"""The ticks into which the training time is cut for the learning rate's schedule."""


def configure(changes: dict, sees: str) -> DiffusionConfig:
    features = dict([(OBS_STATE, PolicyFeature(FeatureType.STATE, (2,))), SEEN[sees]])
    action = {ACTION: PolicyFeature(FeatureType.ACTION, (2,))}
    config = DiffusionConfig(
        input_features=features, output_features=action, device="cpu", **changes
    )
    # LeRobot names no rule for this kind of input, which would leave the keypoints in pixels.
    config.normalization_mapping["ENV"] = config.normalization_mapping["STATE"]
    return config


def read(path: Path) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The columns under LeRobot's names, and the row after each episode's last."""
    if path.suffix == ".zarr":
        import zarr

        data = zarr.open(path, mode="r")
        columns = {OBS_STATE: data["data/state"][:, :2], ACTION: data["data/action"][:]}
        pixels = data["data/img"][:].astype(np.uint8)
        return columns | {OBS_IMAGE: pixels}, data["meta/episode_ends"][:]
    with np.load(path) as data:
        seen, actions = (data[key].astype(np.float32) for key in ("observations", "actions"))
        ends = np.flatnonzero(np.logical_or(data["terminals"], data["timeouts"])) + 1
    return {OBS_STATE: seen[:, :2], OBS_ENV_STATE: seen[:, 2:], ACTION: actions}, ends


def as_input(key: str, values: torch.Tensor) -> torch.Tensor:
    return values.movedim(-1, -3).contiguous() / 255 if key == OBS_IMAGE else values


def statistics(key: str, values: np.ndarray) -> dict[str, np.ndarray]:
    if key != OBS_IMAGE:
        return get_feature_stats(values, 0, False)
    sample = as_input(key, torch.from_numpy(values[::50])).numpy()
    return {name: each[0] for name, each in get_feature_stats(sample, (0, 2, 3), True).items()}


def batches(
    columns: dict[str, np.ndarray], ends: np.ndarray, config: DiffusionConfig, size: int
) -> Iterator[dict[str, torch.Tensor]]:
    """Shuffled epochs without end. As in a LeRobotDataset, an episode's first and last rows stand
    in for those beyond it."""
    lengths = np.diff(ends, prepend=0)
    bounds = {"from": torch.tensor(ends - lengths), "to": torch.tensor(ends)}
    sampler = EpisodeAwareSampler(bounds, drop_n_last_frames=config.drop_n_last_frames)
    rows = np.array(sampler.indices)[:, None]
    first, last = (np.repeat(each, lengths)[rows] for each in (ends - lengths, ends - 1))
    table = {}
    for key, values in columns.items():
        offsets = config.action_delta_indices if key == ACTION else config.observation_delta_indices
        wanted = rows + offsets
        table[key] = torch.from_numpy(values[wanted.clip(first, last)])
        table[f"{key}_is_pad"] = torch.from_numpy((wanted < first) | (wanted > last))
    while True:
        for drawn in torch.randperm(len(rows)).split(size):
            yield {key: as_input(key, values[drawn]) for key, values in table.items()}


def train(arguments: argparse.Namespace) -> None:
    given = {"optimizer_lr": arguments.learning_rate, "down_dims": arguments.down_dims}
    changes = SIZES[arguments.size] | {key: value for key, value in given.items() if value}
    columns, ends = read(arguments.data)
    sees = "pixels" if OBS_IMAGE in columns else "environment_state"
    config = configure(changes, sees)
    stats = {key: statistics(key, values) for key, values in columns.items()}
    policy = DiffusionPolicy(config, stats).train()
    preset, cosine = config.get_optimizer_preset(), config.get_scheduler_preset()
    optimizer = preset.build(policy.get_optim_params())
    optimizer.param_groups[0]["fused"] = True
    # How many updates will fit is not known, so the preset's curve is read off by the clock. Its
    # warm-up lasts the usual number of updates, or a twentieth of the time if that is less.
    warm_up, cosine.num_warmup_steps = cosine.num_warmup_steps, 0
    (decay,) = cosine.build(optimizer, SCHEDULE).lr_lambdas
    stream = batches(columns, ends, config, arguments.batch_size)
    seconds, cpu_seconds, updates, total = 0.0, 0.0, 0, 60 * arguments.minutes
    for minutes in sorted({*arguments.at, arguments.minutes}):
        started, cpu_started, losses = time.perf_counter() - seconds, time.process_time(), []
        while seconds < 60 * minutes or not losses:
            warmth = min(max((updates + 1) / warm_up, 20 * seconds / total), 1)
            optimizer.param_groups[0]["lr"] = preset.lr * warmth * decay(SCHEDULE * seconds / total)
            loss, _ = policy(next(stream))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), preset.grad_clip_norm, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
            seconds, updates = time.perf_counter() - started, updates + 1
        cpu_seconds += time.process_time() - cpu_started
        facts = {
            "lerobot": importlib.metadata.version("lerobot"),
            "sees": sees,
            "size": arguments.size,
            "changes": changes,
            "parameters": sum(each.numel() for each in policy.diffusion.parameters()),
            "batch_size": arguments.batch_size,
            "seed": arguments.seed,
            "threads": torch.get_num_threads(),
            "minutes": seconds / 60,
            "cpu_minutes": cpu_seconds / 60,
            "updates": updates,
            "loss": float(np.mean(losses[-100:])),
        }
        folder = arguments.out / f"{minutes:06.2f}-minutes"
        folder.mkdir(parents=True)
        weights = {name: values.clone() for name, values in policy.state_dict().items()}
        save_file(weights, folder / "model.safetensors")
        (folder / "facts.json").write_text(json.dumps(facts))
        print(json.dumps({"weights": str(folder)} | facts), flush=True)


def roll_out(policy: DiffusionPolicy, sees: str, episodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's best reward, and whether it succeeded. They all run side by side."""
    options = {"obs_type": f"{sees}_agent_pos", "max_episode_steps": STEPS}
    envs = [gymnasium.make("gym_pusht:gym_pusht/PushT-v0", **options) for _ in range(episodes)]
    seen = [env.reset(seed=(1000 + 1000003 * n) % 2**31)[0] for n, env in enumerate(envs)]
    best, success = np.zeros(episodes), np.zeros(episodes, bool)
    running = set(range(episodes))
    policy.reset()
    while running:
        batch = {
            key: as_input(key, torch.tensor(np.array([each[name] for each in seen])).float())
            for key, name in ((OBS_STATE, "agent_pos"), (SEEN[sees][0], sees))
        }
        actions = policy.select_action(batch).numpy()
        for n in sorted(running):
            seen[n], reward, terminated, truncated, info = envs[n].step(actions[n])
            best[n] = max(best[n], reward)
            success[n] |= info["is_success"]
            if terminated or truncated:
                running.remove(n)
    return best, success


def score(arguments: argparse.Namespace) -> None:
    for folder in arguments.weights:
        facts = json.loads((folder / "facts.json").read_text())
        changes = facts["changes"]
        if arguments.inference_steps:
            changes["noise_scheduler_type"] = "DDIM"
            changes["num_inference_steps"] = arguments.inference_steps
        if arguments.execute:
            changes["n_action_steps"] = arguments.execute
        policy = DiffusionPolicy(configure(changes, facts["sees"])).eval()
        policy.load_state_dict(load_file(folder / "model.safetensors"))
        torch.manual_seed(arguments.seed)
        started = time.process_time()
        best, success = roll_out(policy, facts["sees"], arguments.episodes)
        result = {
            "episodes": arguments.episodes,
            "score": best.mean(),
            "standard_error": best.std(ddof=1) / np.sqrt(len(best)) if best[1:].size else None,
            "success_rate": success.mean(),
            "scoring_cpu_seconds": time.process_time() - started,
        }
        print(json.dumps({"weights": str(folder)} | facts | result), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(required=True)
    training = commands.add_parser("train", help="train for some minutes, and save weights")
    training.set_defaults(command=train)
    training.add_argument("--data", type=Path, required=True, help="PushT's .npz or .zarr")
    training.add_argument("--out", type=Path, required=True, help="a new folder")
    training.add_argument("--minutes", type=float, required=True, help="of training alone")
    training.add_argument("--at", type=float, nargs="*", default=[], help="earlier times to save")
    training.add_argument("--size", choices=SIZES, default="small")
    training.add_argument("--batch-size", type=int, default=64)
    training.add_argument("--learning-rate", type=float, help="in place of the size's")
    training.add_argument("--down-dims", type=int, nargs="+", help="in place of the size's")
    scoring = commands.add_parser("score", help="score saved weights in the simulator")
    scoring.set_defaults(command=score)
    scoring.add_argument("weights", type=Path, nargs="+", help="folders that `train` saved")
    scoring.add_argument("--episodes", type=int, default=200)
    scoring.add_argument("--inference-steps", type=int, help="sample by so many steps of DDIM")
    scoring.add_argument("--execute", type=int, help="actions taken of each chunk, in place of 8")
    for each in (training, scoring):
        each.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.command is train:
        if not all(0 < at <= arguments.minutes for at in [*arguments.at, arguments.minutes]):
            parser.error("--minutes must be positive, and each of --at between 0 and --minutes.")
        if arguments.out.exists():
            parser.error(f"{arguments.out} exists. Give a new folder.")
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    torch.manual_seed(arguments.seed)
    arguments.command(arguments)


if __name__ == "__main__":
    main()
