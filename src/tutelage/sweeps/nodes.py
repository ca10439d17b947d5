"""Whether the machines of a cluster can run a sweep's trials.

Without `cluster.address`, Ray starts on this machine, and `sweep.at_once` by default leaves
`sweep.cpus` cores for each trial and one for each of its workers. A process serves one trial after
another, and a machine's processes share its compiled programs. With an address:

- Every machine that has CPUs is asked whether it can see and write to `--out`. The sweep is refused
  if one cannot.
- A trial reserves `cluster.cpus` for each of its workers together with its own CPUs, so trials
  cannot fill the cluster and then wait for workers. A trial that is larger than the cluster is
  refused.
- If a trial's Source starts Ray tasks, leave room for them with `sweep.at_once`.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tutelage.core.errors import InputError, RunError, describe
from tutelage.system import files
from tutelage.system.outputs import Output

ANSWER_SECONDS = 120.0


def check_room(needs: Iterable[list[dict[str, float]]]) -> None:
    """Tune would wait for ever for a trial that is larger than the cluster."""
    cpus = sorted(node["Resources"]["CPU"] for node in _working_nodes())
    for own, *workers in needs:
        each = workers[0]["CPU"] if workers else 1
        left = ([n - own["CPU"] * (i == k) for i, n in enumerate(cpus)] for k in range(len(cpus)))
        if not any(min(c) >= 0 and sum(n / each // 1 for n in c) >= len(workers) for c in left):
            more = f", and {each:g} for each of its {len(workers)} workers" if workers else ""
            raise InputError(
                f"A trial needs {own['CPU']:g} CPUs on one machine{more}. The cluster has "
                f"{sum(cpus):g} in all, and at most {max(cpus, default=0):g} on one. Lower "
                "sweep.cpus, workers or cluster.cpus, or add machines."
            )


def check_shared(output: Output, always: bool) -> None:
    """Every machine that could run a trial is asked whether it sees a new file in the folder.
    A lone machine is taken to be this one, unless `always`."""
    nodes = _working_nodes()
    if len(nodes) == 1 and not always:
        return
    look = ray.remote(num_cpus=0)(_sees)
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    try:
        with files.scratch(output.workshop) as token:
            token.touch()
            asked = [look.options(scheduling_strategy=place).remote(token) for place in places]
            answers = ray.get(asked, timeout=ANSWER_SECONDS)
    except ray.exceptions.RayError as error:
        raise RunError(
            f"A machine of the cluster did not answer ({describe(error)}). Check `ray status`, "
            "and that Tutelage is installed on each."
        ) from None
    blind = [n["NodeManagerAddress"] for n, seen in zip(nodes, answers, strict=True) if not seen]
    if blind:
        raise InputError(
            f"Trials write their runs to {output.place}, which is not shared with "
            f"{', '.join(blind[:5])}{' and others' * (len(blind) > 5)}. Choose an --out on a file "
            "system that every machine has at the same path, and may write to."
        )


def _sees(token: Path) -> bool:
    return token.exists() and os.access(token.parent, os.W_OK)


def _working_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
