"""An ML-Agents trainer file as our settings, with a list of all that does not carry over."""

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tutelage.config import mlagents_file as theirs
from tutelage.config import mlagents_gaps as gaps
from tutelage.config.settings import CONFIG, combine
from tutelage.core import fields
from tutelage.core.errors import InputError
from tutelage.core.terminal import quoted
from tutelage.system import files

ONLINE_LEARNERS = ("pg", "ppo", "ddpg", "td3", "sac", "dqn")

ENVS = 8
"""Copies that gather PPO's buffer, where nothing says how many. They stand for a scene's agents."""

MOST_STEPS = 2**31 - 1
"""That a run counts. Trainer files often ask for more, to mean "until I stop it"."""

BOTTLENECK = {"kl_target": 0.25, "beta_step": 2e-3}
"""ML-Agents' 0.5 and 0.0005, which apply to twice the KL."""


def is_trainer_file(values: Mapping[str, Any]) -> bool:
    marks = {"trainer_type", "hyperparameters", "reward_signals"}
    return (
        any(name in values for name in theirs.SECTIONS if name != "debug")
        or any(marks & entry.keys() for entry in [values, *theirs.entries(values)])
        or theirs.is_old_layout(values)
    )


def translate(
    values: Mapping[str, Any],
    path: Path,
    behavior: str | None,
    flags: Mapping[str, Any] | None = None,
) -> tuple[dict[str, Any], list[str]]:
    """Our settings, and a sentence for each thing that is left out or only approximated.

    `flags` are the settings that will be laid over these. The file gives way to their `algo`,
    `data`, `init` and `envs` in the settings that depend on those, too.
    """
    if theirs.is_old_layout(values):
        raise InputError(
            f"{path} has the layout of an early ML-Agents, without `trainer_type` and "
            "`hyperparameters`. Convert it with ML-Agents' own tool: "
            f"python -m mlagents.trainers.upgrade_config {quoted(path)} NEW.yaml"
        )
    try:
        theirs.check_sections(values)
        chosen, others = theirs.read_behavior(values, behavior)
        translation = _Translation(values, chosen, path, combine(flags or {}))
    except InputError as error:
        raise InputError(f"{path}, read as an ML-Agents trainer file: {error}") from None
    notes = [f"A run trains one behaviour, so not {', '.join(others)}."] if others else []
    return translation.settings, list(dict.fromkeys(notes + translation.notes))


class _Translation:
    def __init__(
        self, values: Mapping[str, Any], given: theirs.Behavior, path: Path, flags: dict[str, Any]
    ) -> None:
        self._given, self._path, self._flags = given, path, flags
        self.notes: list[str] = []
        own = "sac" if given.trainer_type == "sac" else "ppo"
        signals = given.reward_signals
        self._weighted_signals = [
            each for each in (signals.extrinsic, signals.gail) if each and each.strength
        ]
        only_clones = given.behavioral_cloning and not (
            self._weighted_signals or flags.get("rewards")
        )
        own = "bc" if only_clones else own
        algo, hidden = flags.get("algo") or own, given.network_settings.hidden
        self.settings: dict[str, Any] = {"algo": own, "learner": {}}
        fresh = not self._starts_from_a_run()
        if fresh:  # Otherwise the layers and statistics are the earlier policy's.
            self.settings["learner"] = {"hidden": hidden, "activation": "silu"}
        self._demonstrations()
        if algo not in ONLINE_LEARNERS:
            self.settings.pop("losses", None)
            why = (
                "With this --algo," if flags.get("algo") else "No reward counts, so bc clones, and"
            )
            self.notes.append(
                f"{why} only the network's layers and the demonstrations are taken from the "
                "trainer file."
            )
            return

        if fresh:
            self.settings["statistics"] = "running" if given.network_settings.normalize else "none"
        self._length()
        self._copies_and_seed(theirs.section(values, "env_settings"))
        self._rewards()
        if algo != own:
            self.notes.append(f"The hyperparameters are {own}'s, so {algo} keeps its own defaults.")
        else:
            numbers = given.hyperparameters
            self.settings["learner"] |= {
                "batch_size": numbers.batch_size,
                "learning_rate": numbers.learning_rate,
                "anneal": numbers.learning_rate_schedule == "linear",
                "critic_hidden": None if fresh else hidden,
                "critic_activation": "silu",
            } | (self._sac(numbers) if own == "sac" else self._ppo(numbers))
            self.notes += gaps.of_trainer(given)
        self.notes += gaps.of_the_rest(given, values)

    def _starts_from_a_run(self) -> bool:
        named = self._given.init_path
        if self._flags.get("init") is None and named is not None:
            run = self._located(named)
            if not os.path.exists(run / CONFIG):  # noqa: PTH110
                self.notes.append(
                    f"init_path is left out, and the policy starts untrained: {named} is not a "
                    "Tutelage run, and ML-Agents' checkpoints cannot be read."
                )
                return False
            self.settings["init"] = str(run)
        elif self._flags.get("init") is None:
            return False
        self.notes.append("The policy's layers and statistics are those of the run it starts from.")
        return True

    def _length(self) -> None:
        given, interval = self._given, self._given.checkpoint_interval
        steps, kept = min(given.max_steps, MOST_STEPS), given.keep_checkpoints
        if steps < given.max_steps and self._flags.get("steps") is None:
            self.notes.append(f"max_steps becomes {steps:,}, the most that a run counts.")
        if given.even_checkpoints and kept > 0:
            interval = max(1, steps // kept)
        if steps // interval > kept > 0:
            self.notes.append(
                f"keep_checkpoints is left out: a policy is kept every {interval:,} steps, and "
                "none is deleted."
            )
        self.settings |= {
            "steps": steps,
            "log_every": min(given.summary_freq, MOST_STEPS),
            "keep_every": min(interval, MOST_STEPS),
        }

    def _copies_and_seed(self, given: Mapping[str, Any]) -> None:
        if (copies := given.get("num_envs")) is not None:
            self.settings["envs"] = fields.convert(copies, fields.Count, "env_settings.num_envs")
        if (seed := given.get("seed")) == -1:
            self.notes.append("env_settings.seed -1 draws no seed: it is 0 unless you pass --seed.")
        elif seed is not None:
            self.settings["seed"] = fields.convert(seed, fields.Natural, "env_settings.seed")

    def _ppo(self, numbers: theirs.PPO) -> dict[str, Any]:
        copies = self._flags.get("envs") or self.settings.setdefault("envs", ENVS)
        copies = fields.convert(copies, fields.Count, "envs")
        length = math.ceil(numbers.buffer_size / copies)
        self.notes.append(
            f"buffer_size becomes rollouts of {length:,} steps with envs={copies}. Advantages "
            "reach to the end of a rollout or an episode, not to time_horizon."
        )
        return {
            "rollout_steps": length,
            "epochs": numbers.num_epoch,
            "entropy_weight": numbers.beta,
            "clip": numbers.epsilon,
            "gae_lambda": numbers.lambd,
        }

    @staticmethod
    def _sac(numbers: theirs.SAC) -> dict[str, Any]:
        return {
            "buffer_size": min(numbers.buffer_size, MOST_STEPS),
            # ML-Agents also waits until it holds one batch.
            "warmup_steps": max(numbers.buffer_init_steps, numbers.batch_size),
            "target_rate": numbers.tau,
            "updates_per_step": 1 / numbers.steps_per_update,
            "temperature": numbers.init_entcoef,
        }

    def _rewards(self) -> None:
        signals = self._given.reward_signals
        extrinsic, gail, weighted = signals.extrinsic, signals.gail, self._weighted_signals
        if not (weighted or self._flags.get("rewards")):
            raise InputError(
                "Nothing would reward the policy. Give reward_signals.extrinsic or "
                "reward_signals.gail a strength; there are no other signals here."
            )
        self.settings["learner"]["discount"] = (weighted or [theirs.Signal()])[0].gamma
        if len({signal.gamma for signal in weighted}) > 1:
            self.notes.append(
                f"All rewards share one discount, the extrinsic gamma of {weighted[0].gamma}, so "
                f"gail's {weighted[1].gamma} is left out."
            )
        self.settings["rewards"] = {"env": {"weight": extrinsic.strength if extrinsic else 0.0}}
        if gail is not None:
            network = gail.network_settings or theirs.Network(
                hidden_units=gail.encoding_size or theirs.Network.hidden_units
            )
            self.settings["rewards"]["vail" if gail.use_vail else "gail"] = {
                "weight": gail.strength,
                "inputs": "actions" if gail.use_actions else "states",
                "learning_rate": gail.learning_rate,
                "hidden": network.hidden,
                "activation": "silu",
            } | (BOTTLENECK if gail.use_vail else {})

    def _demonstrations(self) -> None:
        """The first are the run's data, which --data replaces. Cloning may have others."""
        cloning, numbers = self._given.behavioral_cloning, self._given.hyperparameters
        readers = [reader for reader in (self._given.reward_signals.gail, cloning) if reader]
        if cloning is not None:
            entry = {
                "mode": "separate",
                "weight": cloning.strength,
                "learning_rate": numbers.learning_rate,
                "fade_steps": max(0, cloning.steps),
                "batch_size": cloning.batch_size or numbers.batch_size,
            }
            self.settings["losses"] = {"cloning": entry}
        if not readers or self._flags.get("data", {}).get("sources"):
            return
        found = [self._recordings(reader.demo_path) for reader in readers]
        self.settings["data"] = found[0]
        if found[-1] != found[0]:
            self.settings["losses"]["cloning"]["data"] = found[-1]

    def _recordings(self, named: str) -> list[str]:
        """Of a folder, ML-Agents reads the .demo files that lie directly in it."""
        place = self._located(named)
        if not os.path.exists(place):  # noqa: PTH110
            self.notes.append(
                f"demo_path {named} is neither in the working folder nor beside {self._path}. "
                "Correct it, or pass --data."
            )
            return [str(place)]
        return [str(file) for file in sorted(place.glob("*.demo")) or [place]]

    def _located(self, named: str) -> Path:
        """ML-Agents starts from the working folder. The file may have been written on Windows."""
        places = [place.absolute() for place in self._readings(named)]
        return next(filter(os.path.exists, places), places[0])

    def _readings(self, named: str) -> Iterator[Path]:
        for text in (named, named.replace("\\", "/")):
            yield files.as_path(text)
            yield self._path.parent / files.as_path(text)
