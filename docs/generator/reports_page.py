"""What the pages of `tutelage report` show and hide, and their limits."""

from collections.abc import Iterator

from tutelage.data.sources import MAX_WHOLE_BYTES
from tutelage.reporting import (
    actions,
    charts,
    chunks,
    clips,
    frames,
    learning,
    log,
    of_recordings,
    of_runs,
    of_sweeps,
    run_inputs,
)

from .from_docstrings import sections
from .tables import table

SECTIONS = {
    "## Runs": ["reporting/of_runs.py"],
    "### Curves": ["reporting/learning.py"],
    "### Success and returns": ["reporting/summary.py"],
    "### Motion": ["reporting/chunks.py"],
    "### Runs of other people": ["reporting/run_inputs.py"],
    "## A sweep": ["reporting/of_sweeps.py"],
    "## Recordings": ["reporting/of_recordings.py"],
    "## A plant's model": ["reporting/of_models.py"],
    "## What a page hides": ["reporting/masking.py"],
}

LIMITS = {
    "Groups of runs": f"The charts draw {charts.MAX_PENS}. The summary lists all.",
    "Policies": f"The first run of each of {of_runs.MAX_POLICIES} groups is shown acting.",
    "A clip": f"It shows one episode, for at most {clips.SECONDS} seconds and in at most "
    f"{clips.MAX_BYTES / 1e6:g} MB.",
    "Actions": f"{actions.MAX_COLUMNS} dimensions are drawn. They are compared at "
    f"{actions.EPISODES * actions.STEPS:,} steps from the starts of up to {actions.EPISODES} "
    "episodes, and at as many training steps.",
    "Motion": f"It is measured on the first {chunks.STEPS} steps of {chunks.EPISODES} episodes. "
    f"The table has {chunks.MAX_ROWS} joints. {chunks.MAX_PANELS} are drawn, or "
    f"{chunks.MAX_PANELS_OF_SEVERAL} for each of several policies, over {chunks.TRACED} chunks or "
    f"{chunks.LEAST_TRACED} steps if that is more.",
    "Demonstrations": f"The first {run_inputs.MAX_STEPS:,} steps are read of a Source, or of files "
    f"that hold over {MAX_WHOLE_BYTES >> 30} GiB.",
    "Metrics": f"There are {learning.MAX_CHARTS} charts, from the first {log.MAX_METRICS} names in "
    "each log.",
    "A sweep": f"The table has {of_sweeps.MAX_ROWS} variants and the ranking's chart "
    f"{of_sweeps.MAX_BARS}. The first {len(charts.COLOURS)} have learning curves, and "
    f"{of_sweeps.MAX_EFFECTS} settings have charts.",
    "Recordings": f"{of_recordings.MAX_ROWS} ranges are listed, and {frames.FRAMES} frames are "
    f"shown from each of {frames.MAX_CAMERAS} cameras.",
}


def page() -> Iterator[str]:
    yield "# Reports"
    yield (
        "[`tutelage report`](commands.md#report) writes one HTML page about runs, a sweep,\n"
        "recordings or a plant's model."
    )
    yield from sections(SECTIONS)
    yield "## Limits"
    yield table(("Part", "Limit"), LIMITS.items())
