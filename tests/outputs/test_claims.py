"""A destination is one command's from the moment that it is chosen, and no input is replaced."""

import errno
import os
import shutil
from pathlib import Path

import kills
import pytest
import safetensors.numpy
import toys

import tutelage
from tutelage import InputError, RunError
from tutelage.api import converting
from tutelage.store import checkpoints
from tutelage.system import swap

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")


def calling(meanwhile):
    """A Source that does something else before it gives its episodes."""

    def source(context):
        meanwhile()
        yield from toys.linear()

    return source


def test_a_slow_start_keeps_its_folder_and_a_quick_run_gets_another():
    quick = []
    source = calling(lambda: quick.append(tutelage.train(algo="bc", data=toys.linear(), steps=3)))
    slow = tutelage.train(algo="bc", data=source, steps=2)
    assert (slow.path, quick[0].path) == (Path("runs/bc"), Path("runs/bc-2"))
    assert [toys.arrays(run)["updates"] for run in (slow, *quick)] == [2, 3]


@pytest.mark.parametrize("out", ["out", "out.csv"])
@pytest.mark.parametrize("force", [False, True])
def test_a_second_command_is_refused_at_once_under_any_name(out, force, here):
    (here / "link").symlink_to(here)

    def second():
        with pytest.raises(InputError, match="Another process"):
            tutelage.convert(toys.linear(1), out=f"link/{out}", force=force)

    tutelage.convert(calling(second), out=out)
    assert len(tutelage.read(out)) == 4


@pytest.mark.parametrize(("out", "kept"), [("out", "out.new"), ("out.csv", "out.new.csv")])
def test_what_another_program_writes_meanwhile_stays_and_so_does_the_result(out, kept):
    theirs = Path(out if out.endswith(".csv") else "out/part-00000.parquet")

    def write():
        theirs.parent.mkdir(exist_ok=True)
        theirs.write_text("theirs")

    with pytest.raises(RunError, match=f"The result is in .*{kept}"):
        tutelage.convert(calling(write), out=out)
    assert (theirs.read_text(), len(tutelage.read(kept))) == ("theirs", 4)


def through_a_source(context):
    return tutelage.read("runs/a/given-data-0")


def unknowable(context):
    return toys.linear()


@pytest.mark.parametrize(
    "reads",
    [
        {"data": "runs/*/given-data-*"},
        {"data": "runs"},
        {"data": "link"},
        {"data": "linked"},
        {"data": through_a_source},
        {"data": tutelage.FileSource("runs/a/given-data-0")},
        {"data": {"source": unknowable, "options": {"files": ["runs/*/given-data-0/*"]}}},
        {"data": {"source": unknowable, "options": {"root": "runs"}}},
        {"data": toys.linear(), "losses.cloning.data": "link"},
        {"data": toys.linear(), "init": "runs/../runs/a"},
        "runs/a/config.yaml",
    ],
)
def test_force_replaces_no_input_however_it_is_named(reads, here):
    tutelage.train(data=toys.linear(), steps=1, out="runs/a")
    Path("link").symlink_to("runs/a/given-data-0")
    Path("linked").mkdir()
    Path("linked/a.parquet").symlink_to("../runs/a/given-data-0/part-00000.parquet")
    before = kills.contents(here)
    with pytest.raises(InputError, match="Choose another --out"):
        tutelage.train(reads, algo="bc", steps=2, out="runs/a", force=True)
    assert kills.contents(here) == before


def test_no_seed_replaces_what_another_reads(here):
    tutelage.train(data=toys.linear(), steps=1, out="runs/seed-1")
    before = kills.contents(here)
    with pytest.raises(InputError, match="Choose another --out"):
        tutelage.repeat(data="runs/seed-1/given-data-0", seeds=2, steps=1, out="runs", force=True)
    assert kills.contents(here) == before


@pytest.mark.parametrize("name", ["config.yaml", "metrics.jsonl"])
def test_force_spares_a_users_file_that_has_one_of_our_names(name):
    Path(name).write_text("algo: bc  # Mine.")
    with pytest.raises(InputError, match="not written by a run"):
        tutelage.train(data=toys.linear(), steps=1, out=".", force=True)
    assert (os.listdir(), Path(name).read_text()) == ([name], "algo: bc  # Mine.")  # noqa: PTH208


def test_a_run_in_the_working_folder_is_replaced_around_other_files(here):
    tutelage.train(data=toys.linear(), steps=3, out=".")
    Path("checkpoints/torch.pt").write_text("mine")
    tutelage.train(data=toys.linear(), steps=2, out=".", force=True)
    assert sorted(path.name for path in Path("checkpoints").iterdir()) == [
        "step-000000002",
        "torch.pt",
    ]
    assert Path.cwd() == here and len(toys.log(".")) == 2


def test_a_replacement_that_fails_leaves_the_old_run_and_can_go_on(capsys):
    tutelage.train(data=toys.linear(), steps=3, out="run")
    with pytest.raises(RunError, match="ZeroDivisionError"):
        tutelage.train(data=toys.linear(), steps=5, out="run", force=True, callback=lambda _: 1 / 0)
    assert tutelage.resume("run").updates == 3
    assert "tutelage resume run/unfinished-replacement" in capsys.readouterr().err
    assert tutelage.resume("run/unfinished-replacement").path == Path("run")
    assert [line["updates"] for line in toys.log("run")] == [1, 2, 3, 4, 5]


def test_a_run_does_not_read_its_own_files_from_a_folder_above():
    tutelage.convert(toys.linear(), out="demos")
    assert tutelage.train(algo="bc", data=".", steps=1, out="run").warnings == ()


def test_a_link_is_replaced_by_a_page_and_what_it_led_to_is_not():
    tutelage.convert(toys.linear(), out="demos")
    Path("latest.html").symlink_to("demos/part-00000.parquet")
    tutelage.report("demos", out="latest.html", force=True)
    assert len(tutelage.read("demos")) == 4 and not Path("latest.html").is_symlink()


def test_a_private_file_stays_private_when_it_is_replaced():
    Path("out.csv").touch(0o600)
    tutelage.convert(toys.linear(), out="out.csv", force=True)
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600


def test_a_source_is_converted_whole_or_as_far_as_is_asked(cli, monkeypatch):
    monkeypatch.setattr(converting, "MAX_STEPS", 100)
    assert tutelage.convert(calling(list), out="just")["steps"] == 100
    refused = cli("convert", "toys:endless", "--out", "out")
    assert refused.status == 2 and "--max-steps" in refused.err and not Path("out").exists()
    assert cli("convert", "toys:endless", "--out", "out", "--max-steps", 500).status == 0
    assert tutelage.read("out").steps == 500


@pytest.mark.parametrize("moment", ["between saves", "while saving"])
def test_a_run_that_is_renamed_goes_on_under_its_new_name(moment, monkeypatch):
    def rename(*_):
        if Path("old/checkpoints/step-000000000").exists():
            Path("old").rename("new")

    if moment == "while saving":
        save = safetensors.numpy.save_file
        monkeypatch.setattr(safetensors.numpy, "save_file", lambda *a: (rename(), save(*a)))
    config = toys.small("pg") | {"env": "toys:Counter-v0", "record": True, "out": "old"}
    run = tutelage.train(config, callback=rename if moment == "between saves" else None)
    assert (run.path, os.listdir()) == (Path("new"), ["new"])  # noqa: PTH208
    assert tutelage.read("new/experience").steps == toys.log("new")[-1]["env_steps"] == 16
    assert tutelage.resume("new", steps=20).env_steps == 20


def test_a_run_that_is_deleted_says_so_and_does_not_come_back():
    with pytest.raises(RunError, match="was deleted or moved"):
        tutelage.train(data=toys.linear(), out="run", callback=lambda _: shutil.rmtree("run"))
    assert not Path("run").exists()


@pytest.mark.parametrize("moment", ["_open", "policy"])
@pytest.mark.parametrize("which", ["last", "best"])
def test_a_run_loads_while_its_checkpoints_are_replaced(which, moment, monkeypatch):
    run = tutelage.train(data=toys.linear(), steps=1)
    original = getattr(checkpoints.Checkpoint, moment)

    def after_a_save(*arguments):
        monkeypatch.undo()
        tutelage.resume(run, steps=2)
        return original(*arguments)

    racing = staticmethod(after_a_save) if moment == "_open" else after_a_save
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(checkpoints.Checkpoint, moment, racing)
        assert tutelage.load(run, which).act([0.0, 0.0]).shape == (1,)
    assert toys.arrays(run)["updates"] == 2


@pytest.mark.parametrize("route", ["list", "link"])
def test_a_strangers_half_done_swap_changes_nothing_outside_its_folder(route, here):
    tutelage.convert(toys.linear(), out="theirs")
    Path("mine.txt").write_text("mine")
    (incoming := Path("theirs", swap.INCOMING)).mkdir()
    if route == "list":
        (incoming / ".stale-0").write_text('["Li4vbWluZS50eHQ="]')  # ../mine.txt
    else:
        Path("theirs/up").symlink_to(here)
        (incoming / "up").mkdir()
        (incoming / "up/mine.txt").write_text("theirs")
    with pytest.raises(InputError, match="lies outside it"):
        tutelage.read("theirs")
    assert Path("mine.txt").read_text() == "mine"


def test_a_full_disk_stops_a_run_with_the_way_to_go_on(cli, monkeypatch):
    tutelage.train(data=toys.linear(), steps=1, out="run")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(safetensors.numpy, "save_file", full)
        result = cli("resume", "run", "--steps", 3)
    assert result.status == 1 and "Traceback" not in result.err
    assert "Make room" in result.err and "tutelage resume run" in result.err
    assert cli("resume", "run", "--json").json["updates"] == 3


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("RESOURCE_EXHAUSTED: 34 GB")])
def test_running_out_of_memory_names_the_settings_that_help(error, cli, monkeypatch):
    def exhausted(*_):
        raise error

    monkeypatch.setattr("tutelage.training.online.OnlineDriver.advance", exhausted)
    result = cli("train", "--algo", "pg", "--env", "toys:Counter-v0")
    assert result.status == 1 and "Traceback" not in result.err
    assert "not enough memory" in result.err and "learner.batch_size" in result.err


@pytest.mark.parametrize("policy", ["random", "toys:push_towards_the_pole"])
def test_the_command_evaluates_whatever_the_function_does(policy, cli):
    expected = tutelage.evaluate(policy, env="CartPole-v1", episodes=2).returns
    result = cli("evaluate", policy, "--env", "CartPole-v1", "--episodes", 2, "--json")
    assert tuple(result.json["returns"]) == expected


def test_a_run_that_had_one_copy_is_evaluated_in_one():
    made = []

    def robot():
        made.append(toys.Counter())
        return made[-1]

    run = tutelage.train(toys.small("pg") | {"envs": 1}, env=robot)
    made.clear()
    assert (tutelage.evaluate(run, env=robot).episodes, len(made)) == (20, 1)
