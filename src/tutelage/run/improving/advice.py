"""What to try when a run has not improved on its start."""

from tutelage.config.settings import Settings
from tutelage.judge.improvement import Improvement


def of(found: Improvement | None, last: Settings, stopped: str, start: str | None) -> str | None:
    """`start` names the checkpoint of the starting policy."""
    if found is None or found.verdict == "better":
        return None
    if found.verdict == "worse":
        return f"Use the starting policy, which is kept as --checkpoint {start}."
    if found.measure == "success_rate" and found.start == 1:
        return "The starting policy already succeeded in every episode."
    tries = ["resume it with more --steps" if stopped == "steps" else "resume it"]
    if found.interval != (0, 0):
        tries.append("measure more exactly with evaluation.verdict_episodes")
    if last.guard.get("careful"):
        tries.append("leave out guard.careful if the machine allows it")
    elif last.algo == "qc":
        tries.append("record more varied demonstrations, since qc only picks among their actions")
    return f"Unless the starting policy is already optimal, {', or '.join(tries)}."
