"""The commands. Each hands its flags to the Python function of the same name."""

from typing import Annotated

import typer
from typer import Option

import tutelage
from tutelage.cli.for_data import convert, inspect, model, record
from tutelage.cli.for_results import evaluate, export, report
from tutelage.cli.for_training import quickstart, resume, sweep, train

COMMANDS = (
    quickstart, inspect, convert, model, train, resume, sweep, evaluate, record, export, report,
)  # fmt: skip
"""In the order of --help."""

app = typer.Typer(
    help="Reinforcement learning from demonstrations.\n\nNew here? Run: tutelage quickstart",
    rich_markup_mode=None,  # Rich would double the time that --help takes.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _version(asked: bool) -> None:
    if asked:
        print(f"tutelage {tutelage.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


for command in COMMANDS:
    app.command()(command)
