"""What evaluations, verdicts and estimates give."""

from collections.abc import Iterator

from .from_docstrings import sections


def page() -> Iterator[str]:
    yield "# Evaluations, verdicts and estimates"
    yield "This page says what each result holds, and when it can be relied on."
    yield from sections(
        {
            "## Evaluations": ["judge/rollouts.py", "judge/workers.py"],
            "## Tuning a flow policy": ["training/tuning.py"],
            "## Improvement on a clone": ["judge/improvement.py"],
            "## Agreement with a log": ["judge/seen.py"],
            "## Off-policy estimates": ["judge/estimating.py"],
            "## The verdict on a plant": ["judge/plant/verdict.py"],
        }
    )
