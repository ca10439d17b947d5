"""What a finished run hands back."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tutelage.core.words import counted, error_beside_baselines
from tutelage.judge.improvement import Improvement
from tutelage.judge.rollouts import Evaluation

if TYPE_CHECKING:
    from tutelage.judge.plant.verdict import Judgement

_NO_CLONE = {"critic/loss", "model/reward_mean"}

_REASONS = {
    "steps": "",
    "callback": " (the callback stopped it)",
    "time": " (the time was up)",
    "return": " (the return was reached)",
}


@dataclass(frozen=True)
class Run:
    """What `train` returns. It can stand wherever a run's path is expected, and printing it gives
    the closing summary."""

    path: Path
    """The run's folder."""
    updates: int
    """How many gradient updates it has made."""
    env_steps: int
    """How many environment steps it has trained on."""
    seconds: float
    """For how long it has trained."""
    stopped: str = "steps"
    """The rule that ended it: `steps`, `time`, `return` or `callback`."""
    evaluation: Evaluation | None = None
    """The Evaluation of the last checkpoint, or None if there was none."""
    demonstration_return: float | None = None
    """The demonstrations' mean return. It is None if they have none, or if it is `incomparable`."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """The last logged value of each metric."""
    warnings: tuple[str, ...] = ()
    """What the run warned of."""
    demonstration_best_reward: float | None = None
    """The mean of each demonstration's highest single reward."""
    incomparable: str | None = None
    """Why the demonstrations' return cannot be compared with the policy's, or None if it can."""
    improvement: Improvement | None = None
    """How the last policy compares with the clone that the run started from, if any. It has the
    means `start` and `end`, the 95% `interval` of their difference, the `verdict`, the `measure`
    (`return` or `success_rate`) and the number of `episodes`."""
    advice: str | None = None
    """What to try next, if `improvement` shows no gain."""
    behavior: str | None = None
    """Which of a Unity game's behaviours it trained."""
    model: Path | None = None
    """The ONNX file that Unity loads, if it trained in a game."""
    judgement: "Judgement | None" = None
    """The figures behind the `verdict` of `--algo model`, which compares the policy with the
    controller that wrote the log."""

    @property
    def verdict(self) -> str | None:
        """`better`, `worse` or `unknown`, if the run has a `judgement` or an `improvement`."""
        found = self.judgement or self.improvement
        return None if found is None else found.verdict

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        collected = f" and {self.env_steps:,} environment steps" if self.env_steps else ""
        rows = {}
        if self.evaluation is not None:
            if success := self.evaluation.success_text:
                rows["Policy's success"] = success
            rows["Policy's return"] = str(self.evaluation)
        if self.demonstration_return is not None:
            rows["Demonstrations' return"] = f"{self.demonstration_return:.5g}"
        rows |= self._in_place_of_returns() | self._agreement()
        if "tuning/execute" in self.metrics:
            chosen = {key: self.metrics.get(f"tuning/{key}") for key in ("execute", "noise")}
            rows["Chosen by trial"] = ", ".join(f"policy.{k}={v:g}" for k, v in chosen.items())
        rows["Saved in"] = str(self.path)
        if self.model is not None:
            rows["Model for Unity"] = str(self.model)
        heading = f"Made {counted(self.updates, 'update')}{collected} in {self.seconds:.1f} s"
        lines = [f"  {name:<24}{text}" for name, text in rows.items()]
        heading += f"{_REASONS[self.stopped]}."
        if self.improvement is not None:
            heading = f"{self.improvement} {self.advice or ''}".rstrip() + f"\n  {heading}"
        if self.judgement is not None:
            heading = f"{self.judgement}\n  {heading}"
        return "\n".join([heading, *lines])

    def _in_place_of_returns(self) -> dict[str, str]:
        """An episode's best reward depends little on how long it was left to run."""
        if self.evaluation is None or self.incomparable is None:
            return {}
        rows = {"Demonstrations' return": f"Not comparable, since {self.incomparable}"}
        ours, theirs = self.evaluation.best_reward_mean, self.demonstration_best_reward
        if ours is not None and theirs is not None:
            rows["Mean best reward"] = f"Policy {ours:.4g}, demonstrations {theirs:.4g}"
        return rows

    def _agreement(self) -> dict[str, str]:
        """How closely a clone follows its data."""
        rows, metrics = {}, self.metrics
        if "held_out/accuracy" in metrics:
            rows["Held-out accuracy"] = (
                f"{metrics['held_out/accuracy']:.1%} (always guessing the commonest action: "
                f"{metrics['held_out/commonest_accuracy']:.1%})"
            )
        if (error := metrics.get("held_out/squared_error")) is not None:
            rows["Held-out error"] = error_beside_baselines(metrics, "held_out/")
        if "held_out/loss" in metrics:
            if metrics["held_out/loss"] != error:
                rows["Held-out loss"] = f"{metrics['held_out/loss']:.3g}"
        elif "held_out/flow_error" in metrics:
            rows["Held-out episodes"] = "`tutelage report` draws the policy's chunks over them"
        elif "policy/loss" in metrics and not (self.env_steps or _NO_CLONE & metrics.keys()):
            rows["Held out"] = "Nothing, so the logged losses are those of training steps"
        if (kept := metrics.get("policy/updates", self.updates)) < self.updates:
            rows["Policy kept"] = f"That of update {kept:,.0f}, since later ones overfit"
        return rows
