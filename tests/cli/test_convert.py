import io
import sys
from pathlib import Path

import numpy as np
import pytest

import tutelage
from tutelage import Dataset, Episode, InputError, RunError
from tutelage.cli.main import run
from tutelage.data.formats.minari import writer as minari_writer
from tutelage.data.formats.tables import csv_writer

TARGETS = {
    "a": "tutelage",
    "b.NPZ": "d4rl_npz",
    "c.csv": "table",
    "d.json": "rllib_json",
    "e.demo": "unity_demo",
}


def numbered(count=6):
    """Episode n has n + 1 steps that each pay 1, and its observations count on from 10 n."""
    return [
        Episode(10 * n + np.arange(n + 2.0)[:, None], np.arange(n + 1) % 2, np.ones(n + 1), True)
        for n in range(count)
    ]


def numbers(path):
    return [int(episode.observations[0, 0]) // 10 for episode in tutelage.read(path)]


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def demos(here):
    tutelage.convert(numbered(), out="demos")


@pytest.mark.parametrize(("out", "reader"), [*TARGETS.items(), ("f-v0", "minari")])
def test_each_format_is_written_and_replaced_only_by_force(out, reader, cli, demos, here):
    out = Path("my runs é [1]", out)
    command = ["convert", "demos", "--out", out, "--json"]
    command += ["--format", "minari"] * (reader == "minari")
    assert cli(*command).json["steps"] == 21
    assert (tutelage.read(out).format, numbers(out)) == (reader, [0, 1, 2, 3, 4, 5])
    assert "pass --force" in cli(*command, "--keep", 4).json["error"]
    assert cli(*command, "--keep", 4, "--force").status == 0
    assert (numbers(out), list(out.parent.iterdir())) == ([4], [out])


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("--keep 0-2,5 --drop 1", [0, 2, 5]),
        ("--min-return 2 --max-return 4", [1, 2, 3]),
        ("--min-length 3 --max-length 5 --drop 3", [2, 4]),
        ("demos --keep 5-7", [5, 0, 1]),
    ],
)
def test_episodes_are_chosen(flags, kept, cli, demos):
    assert cli("convert", "demos", *flags.split(), "--out", "some").status == 0
    assert numbers("some") == kept


def test_thinned_steps_keep_their_own_next_observation(demos):
    tutelage.convert("demos", out="thin", keep=[4], thin=2)
    steps = [(e.observations.ravel().tolist(), e.terminated) for e in tutelage.read("thin")]
    assert steps == [([40, 41], False), ([42, 43], False), ([44, 45], True)]


def test_labels_and_all_choices_are_kept_and_their_loss_is_said(cli):
    tutelage.convert(Dataset(numbered(), action_labels=["left", "right"]), out="demos", keep=0)
    data = tutelage.read("demos")
    assert (data.action_labels, data.action_space.n) == (("left", "right"), 2)
    assert "0 'left', 1 'right'" in cli("inspect", "demos").out
    assert "Not kept: " in (said := cli("convert", "demos", "--out", "a.npz").out)
    assert "without their names" in said


def swings(*torques):
    seen = np.linspace(0, 1, 3 * len(torques)).reshape(-1, 3)
    return [Episode(seen, np.array(torques)[:, None], log_probs=np.zeros(len(torques)))]


def test_normalised_actions_are_scaled_once(here):
    tutelage.convert(swings(-1, 0.25), out="raw", action_units="normalized")
    assert tutelage.read("raw").action_units == "normalized"
    tutelage.convert("raw", out="real", env="Pendulum-v1")
    data = tutelage.read("real")
    assert (data[0].actions.tolist(), data.action_units) == ([[-2], [0.5]], "env")
    assert data[0].log_probs == pytest.approx(-np.log(2))
    with pytest.raises(InputError, match="twice"):
        tutelage.convert("real", out="again", env="Pendulum-v1", action_units="normalized")


def test_actions_are_clipped_only_on_request_and_doubts_stay(here):
    def torques(data, **more):
        result = tutelage.convert(data, out="out", env="Pendulum-v1", force=True, **more)
        return tutelage.read("out")[0].actions.ravel().tolist(), len(result["warnings"])

    assert torques(swings(9, 0.5)) == ([9, 0.5], 1)
    assert torques(swings(9, 0.5), repair=True) == ([2, 0.5], 0)
    assert torques(swings(1, 0.5), repair=True) == ([1, 0.5], 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("demos --out demos --force", "holds the source"),
        ("demos --out . --format minari --force", "holds the source"),
        ("demos --out link --force", "holds the source"),
        ("link/*.parquet --out demos --force", "holds the source"),
        ("log.npz --out notes/../log.npz --force", "is the source"),
        ("demos --out notes --force", "not even --force"),
        ("demos --out notes --format minari --force", "not even --force"),
        ("demos --out notes --format csv --force", "is not a file"),
        ("demos --out log.npz --format minari --force", "is a file"),
        ("demos --out log.npz/x.csv", "Cannot make the folder"),
        ("demos --out new/x --format minary", "Did you mean 'minari'"),
        ("demos --out new/x --keep 6", "count from 0 to 5"),
        ("demos --out new/x --drop 3-1", "rising ranges"),
        ("demos --out new/x --min-return 7", "returns span 1 to 6"),
        ("demos --out new/x --min-length 4 --max-length 3", "No episode would be left"),
        ("demos --out new/x --min-return nan", "finite"),
        ("demos --out new/x --thin 0", "cannot be 0"),
        ("demos --out new/x --env Pendulum-v1", "does not fit"),
        ("demos --out new/x --action-units normalized", "has none"),
    ],
)
def test_a_refusal_changes_nothing(line, message, cli, demos, here):
    tutelage.convert("demos", out="log.npz")
    (here / "notes").mkdir()
    (here / "notes" / "thesis.txt").write_text("mine")
    (here / "link").symlink_to("demos")
    before, result = tree(here), cli("convert", *line.split())
    assert (result.status, tree(here)) == (2, before)
    assert message in result.err


@pytest.mark.parametrize(
    ("writer", "out", "format"),
    [
        (csv_writer, "old.csv", "csv"),
        (csv_writer, "a/b.csv", "csv"),
        (minari_writer, "m", "minari"),
    ],
)
def test_a_failure_leaves_nothing_and_loses_nothing(writer, out, format, demos, here, monkeypatch):
    tutelage.convert("demos", out="old.csv")
    tutelage.convert("demos", out="m", format="minari")

    def fail(dataset, out):
        out.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(writer, "write", fail)
    before = tree(here)
    with pytest.raises(RunError, match="No space left"):
        tutelage.convert("demos", out=out, format=format, force=True)
    assert tree(here) == before


@pytest.mark.parametrize(("encoding", "bar"), [("utf-8", "█"), ("ascii", "#"), ("cp1252", "#")])
def test_inspect_prints_on_any_terminal(encoding, bar, here, monkeypatch):
    tutelage.convert(Dataset(numbered(), action_labels=["←", "→"], env_id="\x1b[2J"), out="demos")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    assert run(["inspect", "demos"]) == 0
    sys.stdout.seek(0)
    shown = sys.stdout.read()
    assert f"  6  {bar * 30} 1" in shown and "\x1b" not in shown
