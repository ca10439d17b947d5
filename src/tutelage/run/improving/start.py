"""The policy that a run's improvement is measured from."""

from collections.abc import Sequence
from pathlib import Path

from tutelage.config.settings import Settings
from tutelage.nets.trained import Trained
from tutelage.run import plan
from tutelage.store import checkpoints
from tutelage.store.layout import CHECKPOINTS, checkpoints_in

GIVEN = "stage-0"
"""The checkpoint that holds the policy which `init` named, since that run may change or go."""


def name_of(stages: Sequence[Settings]) -> str | None:
    """Its checkpoint's name. None if the run starts untrained, only clones, or is not judged."""
    last, spec = stages[-1], plan.spec_of(stages[-1])
    judged = last.env.id is not None and 0 not in (
        last.evaluation.every,
        last.evaluation.verdict_episodes,
    )
    if not judged or spec is None or spec.regime == "cloning":
        return None
    if offline := sum(not plan.is_online(stage) for stage in stages[:-1]):
        return f"stage-{offline}"
    return None if stages[0].init is None else GIVEN


def keep(given: Trained | None, run: Path) -> None:
    assert given is not None
    folder = run / CHECKPOINTS / checkpoints.name_at(0, GIVEN)
    checkpoints.save(folder, given, {"seconds": 0, "updates": 0, "env_steps": 0})


def is_kept(run: Path, name: str) -> bool:
    """A run that an earlier release began has no copy of what `init` named."""
    return any(folder.name.startswith(f"{name}-") for folder in checkpoints_in(run))
