"""Several seeds of one run in one process, which imports and compiles once. Learning from
recordings spends its time outside Python, so those runs share the cores as threads. On a CPU,
mapping one compiled loop over the seeds gains little, and it would tie them together.

`--seeds` trains the seeds in one process. They run side by side, one on each core, if `--algo`
names a built-in offline learner, the data is in files, any environment is one of Gymnasium's own,
and Ray is not used. Otherwise they take turns. After Ctrl-C, resume each seed that had begun.
"""

import dataclasses
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TypeAlias

import gymnasium

from tutelage.config.references import references
from tutelage.config.settings import Settings
from tutelage.core import fields, registry
from tutelage.data.sources import is_path
from tutelage.run import plan
from tutelage.run.result import Run
from tutelage.store.folder import RUN
from tutelage.system import files, outputs, stopping
from tutelage.system.display import Aside, Display

Trainer: TypeAlias = Callable[[Settings, Display], Run]


def repeat(
    settings: Settings,
    seeds: Sequence[int],
    force: bool,
    display: Display,
    train_one: Trainer,
    inputs: Sequence[Path],
) -> list[Run]:
    """Each seed claims its own folder when its turn comes, but any refusal comes at once."""
    with ExitStack() as stack:
        if settings.out is None:
            names = outputs.in_runs(registry.name_of(settings.algo or "seeds"))
            out = stack.enter_context(outputs.first_free(names, outputs.PLAIN_FOLDER)).path
        else:
            out = files.as_path(settings.out)
        each = [dataclasses.replace(settings, seed=n, out=out / f"seed-{n}") for n in seeds]
        for one in each:
            with outputs.Output(one.out, RUN, force):
                outputs.reading(inputs)
                _find_inputs(settings)
        if _suits_threads(settings):
            return _in_threads(each, display, train_one)
        return [train_one(one, display.another()) for one in each]


def _in_threads(each: Sequence[Settings], display: Display, train_one: Trainer) -> list[Run]:
    halted = threading.Event()

    def train(one: Settings) -> Run:
        run = train_one(one, Aside(display, halted))
        display.note(str(run))
        return run

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        try:
            return list(threads.map(train, each))
        finally:
            halted.set()
            with stopping.held():  # Each is saving.
                threads.shutdown(cancel_futures=True)


def _find_inputs(settings: Settings) -> None:
    """Or an earlier seed might replace what a later one reads, or end before that is refused."""
    for each in references(fields.dump(dataclasses.replace(settings, out=None))):
        if each.kind == "file":
            outputs.may_read(each.text)


def _suits_threads(settings: Settings) -> bool:
    """Only where no code of the user's runs between updates, since it may not expect threads."""
    from_files = all(is_path(entry.source) for entry in settings.data.each())
    ours = registry.is_ours("learner", settings.algo) and not plan.is_online(settings)
    spec = gymnasium.registry.get(settings.env.name)
    plain_env = settings.env.id is None or str(spec and spec.entry_point).startswith("gymnasium.")
    return ours and from_files and plain_env and not (settings.workers or settings.cluster.address)
