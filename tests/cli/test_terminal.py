"""Text from files stays text, and a terminal that has gone stops no work."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tutelage
from tutelage.config.text import parse_pairs
from tutelage.core.terminal import set_flag
from tutelage.system.display import Display

pytestmark = pytest.mark.skipif(
    os.name != "posix" or not shutil.which("bash"), reason="It needs odd file names, and bash."
)

ODD = "a\x1b]0;b\x07\x9b\r\u202e\nError: forged"
SPELT = r"a\x1b]0;b\x07\x9b\r\u202e\nError: forged"

MAIN = """
import sys, warnings
from tutelage.cli import main
from tutelage.cli.text import Answer
from tutelage.core.errors import InputError
from tutelage.system.display import Display

def app(arguments, **_):
    display = Display()
    with display.progress(0, 2):
        display.advance(1, {arguments[1]: 1})
        display.note("A note.")
    display.warn("A warning.")
    warnings.warn(arguments[1])
    print("An environment's chatter.", flush=True)
    open("saved", "w").close()
    if arguments[0] != "done":
        raise {"wrong": InputError, "bug": ValueError, "stop": KeyboardInterrupt}[arguments[0]](
            arguments[1]
        )
    return Answer({}, "An answer.")

main.app = app
main.main()
"""


def pasted(command):
    """The words that a program would be given."""
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"])
    return os.fsdecode(printed).split("\0")[:-1]


def gone(kind):
    if kind == "full":
        return os.open("/dev/full", os.O_WRONLY)
    reader, writer = os.pipe() if kind == "pipe" else os.openpty()
    os.close(reader)
    return writer


def test_notes_warnings_and_errors_spell_out_what_a_terminal_would_obey(capsys):
    Display().note(ODD)
    Display().warn(ODD)
    assert capsys.readouterr().err == f"{SPELT}\nWarning: {SPELT}\n"
    inner = tutelage.InputError(f"{ODD}\n  A further line.")
    assert str(tutelage.RunError(f"So: {inner}")) == f"So: {SPELT}\n  A further line."


def test_commands_show_odd_names_as_text(cli):
    Path(ODD).mkdir()
    Path(ODD, "log.csv").write_text(f'obs,action,"{ODD}"\n0.5,"{ODD}",3\n0.7,b,4\n')
    for line in (["inspect", ODD], ["convert", ODD, "--out", f"{ODD}2"], ["evaluate", ODD]):
        result = cli(*line)
        lines = (result.out + result.err).split("\n")
        assert SPELT in result.out + result.err and all(map(str.isprintable, lines))
        assert "Error: forged" not in [line.strip()[:13] for line in lines]


def test_tracebacks_warnings_and_the_bar_show_odd_names_as_text(here):
    command = [sys.executable, "-c", MAIN, "bug", "a\x1b]0;b\x07\u202e"]
    forced = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "200"}
    err = subprocess.run(command, capture_output=True, text=True, env=forced).stderr
    assert err.count(r"a\x1b]0;b\x07\u202e") >= 4 and not re.search("\x1b]|\x07|\u202e", err)


@pytest.mark.parametrize(
    "value",
    [
        ODD,
        "$(touch ran) `touch ran`; it's !",
        "true",
        "Null",
        "1e3",
        "a: b #",
        "é\x7f\x85\U000e0001",
    ],
)
def test_a_suggested_setting_can_be_pasted(here, value):
    for given in (value, [value, "b"]):
        flag = set_flag("data.options.actions", given)
        first, pair = pasted(flag)
        assert (first, parse_pairs([pair])) == ("--set", {"data.options.actions": given})
        assert flag.isprintable() and not Path("ran").exists()


def test_a_suggested_environment_can_be_pasted(cli):
    name = "$(touch ran)\x1b"
    episodes = [tutelage.Episode(np.zeros((3, 4), np.float32), np.array([0, 1]))]
    tutelage.convert(tutelage.Dataset(episodes, env_id=name), out="demos")
    for line in ("inspect demos --env CartPole-v1", "convert demos --out a.csv"):
        (flag,) = re.findall(r"pass (--env .*)\.$", cli(*line.split()).out, re.MULTILINE)
        assert pasted(flag) == ["--env", name] and not Path("ran").exists()


@pytest.mark.parametrize(
    ("kind", "ending", "status"),
    [
        ("pipe", "done", 141),
        ("pipe", "stop", 130),
        ("pipe", "wrong", 2),
        ("terminal", "done", 0),
        ("terminal", "bug", 1),
        ("full", "done", 1),
    ],
)
def test_a_command_outlives_its_terminal(here, kind, ending, status):
    if kind == "full" and not Path("/dev/full").exists():
        pytest.skip("There is no device that is always full.")
    with os.fdopen(gone(kind), "wb") as outlet:
        command = [sys.executable, "-c", MAIN, ending, "text"]
        done = subprocess.run(command, stdout=outlet, stderr=outlet)
    assert done.returncode == status and Path("saved").exists()


@pytest.mark.parametrize("kind", ["pipe", "terminal"])
def test_a_python_program_outlives_its_terminal(kind):
    program = "from tutelage.system.display import Display; Display().warn('Oh.'); print('On.')"
    with os.fdopen(gone(kind), "wb") as outlet:
        assert subprocess.check_output([sys.executable, "-c", program], stderr=outlet) == b"On.\n"
