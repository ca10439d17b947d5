"""Reinforcement learning from demonstrations.

The names in `__all__` are the public interface; the other modules below this one are private.
Each name is imported when first used, so that `import tutelage` costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tutelage import learning, testing
    from tutelage.api.converting import convert
    from tutelage.api.evaluating import evaluate
    from tutelage.api.exporting import export
    from tutelage.api.judging import compare, rank
    from tutelage.api.modelling import model
    from tutelage.api.quickstart import quickstart
    from tutelage.api.reading import inspect, read
    from tutelage.api.recording import record
    from tutelage.api.reporting import report
    from tutelage.api.sweeping import sweep, trainable
    from tutelage.api.training import load, load_loss, repeat, resume, train
    from tutelage.core.episode import Episode
    from tutelage.core.errors import InputError, RunError, TutelageError
    from tutelage.core.registry import register
    from tutelage.data.dataset import Dataset
    from tutelage.data.sources import Context, FileSource
    from tutelage.judge.rollouts import Evaluation
    from tutelage.nets.policy import Policy
    from tutelage.parts.learner import Learner
    from tutelage.run.result import Run

__all__ = [
    "Context", "Dataset", "Episode", "Evaluation", "FileSource", "InputError", "Learner", "Policy",
    "Run", "RunError", "TutelageError", "compare", "convert", "evaluate", "export", "inspect",
    "learning", "load", "load_loss", "model", "quickstart", "rank", "read", "record", "register",
    "repeat", "report", "resume", "sweep", "testing", "train", "trainable",
]  # fmt: skip

_HOMES = {
    "api.converting": ("convert",),
    "api.exporting": ("export",),
    "api.judging": ("compare", "rank"),
    "api.evaluating": ("evaluate",),
    "api.modelling": ("model",),
    "api.quickstart": ("quickstart",),
    "api.reading": ("inspect", "read"),
    "api.recording": ("record",),
    "api.reporting": ("report",),
    "api.sweeping": ("sweep", "trainable"),
    "api.training": ("load", "load_loss", "repeat", "resume", "train"),
    "core.episode": ("Episode",),
    "core.errors": ("InputError", "RunError", "TutelageError"),
    "core.registry": ("register",),
    "data.dataset": ("Dataset",),
    "data.sources": ("Context", "FileSource"),
    "judge.rollouts": ("Evaluation",),
    "nets.policy": ("Policy",),
    "parts.learner": ("Learner",),
    "run.result": ("Run",),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("tutelage")
    if name in ("learning", "testing"):
        return importlib.import_module(f"tutelage.{name}")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"tutelage.{module}"), name)
    raise AttributeError(f"module 'tutelage' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
