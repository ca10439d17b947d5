"""The commands with their flags. In a command's docstring, what follows a form feed is only for
this page, since --help stops there."""

import itertools
from collections.abc import Iterator
from typing import Any

import typer.main

from tutelage.cli.commands import app
from tutelage.run import resuming, rewards

from .from_docstrings import sections
from .tables import names, shown, table

HEADER = "Flag", "Default", "Meaning"

DETAILS = {
    "train": {
        "### The run folder": ["store/layout.py"],
        "### Several seeds": ["run/repeating.py"],
    },
    "resume": {"### Changed data": ["run/resuming.py"]},
    "sweep": {
        "### What is checked first": ["sweeps/check.py"],
        "### When a trial ends": ["sweeps/trial.py", "sweeps/tuning.py"],
        "### The ranking": ["sweeps/results.py"],
        "### The sweep's folder": ["sweeps/folder.py"],
        "### Resuming a sweep": ["sweeps/launch.py"],
        "### A sweep on a cluster": ["sweeps/nodes.py"],
    },
    "evaluate": {
        "### Episodes that repeat": ["api/evaluating.py"],
        "### Videos": ["envs/video/film.py", "envs/video/writer.py"],
    },
    "record": {"### The keyboard": ["envs/keyboard/play.py", "envs/keyboard/keys.py"]},
}

OF_ALL = {
    "## Output and exit statuses": ["cli/main.py"],
    "## Stopping": ["system/stopping.py", "store/recorder.py"],
    "## Replacing results": [
        "system/outputs.py",
        "system/work_folder.py",
        "api/recording.py",
        "system/swap.py",
    ],
    "## What needs trust": ["config/references.py", "store/trust.py", "store/ownership.py"],
    "## The cache of compiled programs": ["store/compile_cache.py"],
    "## Workers": [
        "cluster/ray_cluster.py",
        "cluster/collecting.py",
        "cluster/reading.py",
        "cluster/worker.py",
        "cluster/job.py",
    ],
    "### What Ray connects to": ["system/private_ray.py"],
    "### Ray in your own code": ["system/ray_on_demand.py"],
}


def page() -> Iterator[str]:
    root: Any = typer.main.get_command(app)
    flags = {name: list(map(_flag, command.params)) for name, command in root.commands.items()}
    everywhere = list(itertools.chain(*flags.values()))
    shared = [row for row in dict.fromkeys(everywhere) if everywhere.count(row) > 1]
    shared = sorted(row for row in shared if row[0].startswith("`--"))

    yield "# Commands"
    yield (
        "The commands come first, and then what they have in common:\n"
        "[shared flags](#shared-flags), [exit statuses](#output-and-exit-statuses),\n"
        "[stopping](#stopping), [`--force`](#replacing-results), [`--trust`](#what-needs-trust),\n"
        "[the cache](#the-cache-of-compiled-programs) and [workers](#workers)."
    )
    yield table(HEADER, map(_flag, root.params))
    for name, command in root.commands.items():
        usage = [_usage(p) for p in command.params if p.required or p.param_type_name == "argument"]
        help, output = map(str.strip, command.help.split("\f"))
        yield f"## `{name}`"
        yield f"`{' '.join(['tutelage', name, *usage])}`: {help}"
        if own := [row for row in flags[name] if row not in shared]:
            yield table(HEADER, own)
        common = [row[0].strip("`").split()[0] for row in flags[name] if row in shared]
        yield f"It also takes the [shared flags](#shared-flags) {names(common)}."
        yield output
        if name == "resume":
            yield (
                f"A run cannot change its number of stages, nor {names(resuming.FIXED)}. Nor can "
                f"it change a reward's {names(['from', *rewards.FIXED])}."
            )
        yield from sections(DETAILS.get(name, {}))
    yield "## Shared flags"
    yield table(HEADER, shared)
    yield from sections(OF_ALL)


def _usage(parameter: Any) -> str:
    if parameter.param_type_name == "option":
        return " ".join(filter(None, [*parameter.opts, parameter.metavar]))
    text = parameter.metavar + "..." * (parameter.nargs == -1)
    return text if parameter.required else f"[{text}]"


def _flag(parameter: Any) -> tuple[str, str, str]:
    unset = parameter.default is None or parameter.default is False
    return f"`{_usage(parameter)}`", "" if unset else shown(parameter.default), parameter.help
