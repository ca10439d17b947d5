"""What `sweep` prints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tutelage.cli.text import Answer
from tutelage.core.terminal import one_line, one_message, quoted

MAX_ROWS = 50


def ranked(result: Mapping[str, Any]) -> Answer:
    from tutelage.config.text import shown
    from tutelage.sweeps.results import failures, metric_name, remark

    def cells(row: Mapping[str, Any]) -> list[str]:
        interval = "{:.4g} to {:.4g}".format(*row["interval"]) if row["interval"] else remark(row)
        return [
            str(row["rank"] or "-"),
            str(row["variant"]),
            *map(shown, row["settings"].values()),
            "-" if row["steps"] is None else f"{row['steps']:,}",
            *("-" if row[key] is None else f"{row[key]:.4g}" for key in figures),
            interval,
        ]

    rows, folder = result["ranking"], Path(result["sweep"])
    figures = {"return_mean": "Return"} if "return_mean" in rows[0] else {}
    figures["mean"] = metric_name(result["metric"]).capitalize()
    last = "95% interval" * any(row["interval"] for row in rows)
    grid = [["Rank", "Variant", *rows[0]["settings"], "Steps", *figures.values(), last]]
    grid += map(cells, rows[:MAX_ROWS])
    grid = [list(map(one_line, row)) for row in grid]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in grid]
    if rows[MAX_ROWS:]:
        lines.append(f"... and {len(rows) - MAX_ROWS:,} more in {folder / 'results.json'}.")
    lines += [*result["notes"], *failures(result), "Try next:"]
    lines.append(f"  tutelage report {quoted(folder)} --out sweep.html")
    if rows[0]["rank"] and result["metric"].startswith("eval/"):
        lines.append(f"  tutelage evaluate {quoted(folder / rows[0]['trials'][0]['run'])}")
    return Answer(result, "\n".join(map(one_message, lines)))
