"""How the command line gets on with a shell."""

import os
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "tutelage"]


@pytest.mark.parametrize(
    ("words", "offered"),
    [("tutelage e", ["evaluate", "export"]), ("tutelage train --exp", ["--expert"])],
)
def test_tab_completes_commands_and_flags(words, offered):
    asked = {"_TUTELAGE_COMPLETE": "complete_bash", "COMP_WORDS": words}
    asked["COMP_CWORD"] = str(words.count(" "))
    assert subprocess.check_output(COMMAND, env=os.environ | asked, text=True).split() == offered


@pytest.mark.parametrize(
    "line", ["--help", "--version", "inspect log.csv", "inspect log.csv --json"]
)
def test_a_reader_that_has_left_causes_no_traceback(line, here):
    (here / "log.csv").write_text("obs,action\n0.5,1\n0.7,0\n")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *line.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.returncode != 0 and done.stderr == b""


def test_a_log_cannot_be_filmed(cli):
    result = cli("evaluate", "run", "--data", "log", "--video", "clip.mp4")
    assert result.status == 2 and "--data rolls nothing out" in result.err
