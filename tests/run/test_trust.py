"""Somebody else's run imports nothing and opens no outside file, until the user says so."""

import importlib
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import toys

import tutelage
from tutelage import InputError
from tutelage.config.combining import combine
from tutelage.config.text import read_yaml, to_yaml

pytestmark = pytest.mark.usefixtures("quick_compiling")

STORED = Path(__file__).parent.parent / "stored"

MODULE = """
import gymnasium, toys
open("ran", "w").close()
Trunk, Wrapper = toys.Trunk, gymnasium.Wrapper
def env(): return gymnasium.make("CartPole-v1")
"""

COMMANDS = {
    "evaluate": "evaluate run --episodes 1",
    "record": "record --env CartPole-v1 --policy run --episodes 1 --out new --force",
    "resume": "resume run --steps 2",
    "train": "train run/config.yaml --out again --force",
    "report": "report run --out page.html --force",
    "export": "export run --out policy.onnx --force",
    "compare": "evaluate run --data demos --set estimate.updates=0",
}


@pytest.fixture
def user(here, monkeypatch, tmp_path_factory):
    """Calling it makes the commands that follow those of a new user, who has imported nothing."""
    Path("theirs.py").write_text(MODULE)
    tutelage.record(env="CartPole-v1", policy="random", episodes=1, out="demos")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def another(same=False):
        if not same:
            monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("user")))
        sys.modules.pop("theirs", None)
        importlib.invalidate_caches()
        Path("ran").unlink(missing_ok=True)

    another()
    return another


def train(**more):
    config = {"algo": "bc", "data": tutelage.read("demos"), "env": "CartPole-v1", "steps": 1}
    return tutelage.train(combine(config, {"evaluation.every": 0}, more), out="run")


def edit(changes, unmarked=False, file="run/config.yaml"):
    values = combine(read_yaml(Path(file)), changes)
    if unmarked:
        values["versions"].pop("owner", None)
    Path(file).write_text(to_yaml(values))


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        *((name, {"env.wrappers": ["theirs:Wrapper"]}) for name in list(COMMANDS)[:5]),
        *((name, {"trunk": "theirs:Trunk"}) for name in COMMANDS),
    ],
)
def test_code_runs_for_its_owner_and_for_others_once_they_trust_it(command, setting, user, cli):
    def runs_it(*flags):
        user(same=True)
        result = cli(*shlex.split(COMMANDS[command]), *flags)
        assert (result.status == 0 and "--trust" not in result.err) == Path("ran").exists()
        assert Path("ran").exists() or "--trust" in result.err
        shutil.rmtree("run")
        shutil.copytree("as-sent", "run")
        return Path("ran").exists()

    train(**setting)
    shutil.copytree("run", "as-sent")
    assert runs_it()
    user()
    assert [runs_it(), runs_it("--trust"), runs_it()] == [False, True, True]
    edit({"seed": 1})
    assert not runs_it()


@pytest.mark.parametrize("command", [["inspect"], ["model", "--out", "new"]])
def test_a_source_that_their_configuration_names_is_not_imported(command, user, cli):
    train()
    edit({"data": "theirs:source"})
    user()
    assert "--trust" in cli(*command, "run/config.yaml").err and not Path("ran").exists()
    cli(*command, "run/config.yaml", "--trust")
    assert Path("ran").exists()


@pytest.mark.parametrize("unmarked", [False, True])
@pytest.mark.parametrize(
    "changes",
    [
        {"algo": "theirs:Learner"},
        {"env": "theirs:env"},
        {"env": "theirs:CartPole-v1"},
        {"env.wrappers": [{"name": "theirs:Wrapper"}]},
        {"env.wrappers": [{"name": "RecordVideo", "video_folder": "ran"}]},
        {"env.kwargs": {"env_id": "theirs:Game-v0"}},
        {"data": "theirs:source"},
        {"data": [{"source": "theirs:source", "options": {}}]},
        {"losses.mine": "theirs:loss"},
        {"losses.cloning.data": "theirs:source"},
        {"rewards.mine.name": "theirs:reward"},
        {"explore": "theirs:Explorer"},
        {"expert": "theirs:expert"},
        {"stages": [{"algo": "bc", "losses.mine.name": "theirs:loss"}]},
        {"cluster.address": "auto"},
    ],
)
def test_no_setting_of_a_changed_run_gets_its_code_imported(changes, unmarked, user, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    shutil.copytree(STORED / "run-v1" / "bc", "run")
    edit(changes | {"versions.owner": "0" * 32}, unmarked)
    with pytest.raises(InputError, match=r"names the code.*--trust"):
        tutelage.resume("run", steps=30)
    assert not Path("ran").exists()


def test_naming_the_code_again_vouches_for_it_and_for_nothing_else(user):
    train(env="theirs:env", **{"env.kwargs": {}})
    user()
    assert tutelage.evaluate("run", env="CartPole-v1", episodes=1) and not Path("ran").exists()
    assert tutelage.evaluate("run", env="theirs:env", episodes=1) and Path("ran").exists()
    edit({"env.wrappers": ["other:Wrapper"]})
    with pytest.raises(InputError, match=r"env\.wrappers names the code other:Wrapper"):
        tutelage.evaluate("run", env="theirs:env")


def test_loading_imports_a_trunk_only_if_asked(user):
    train(trunk="theirs:Trunk")
    user()
    with pytest.raises(InputError, match="name the trunk again"):
        tutelage.load("run")
    assert not Path("ran").exists()
    assert tutelage.load("run", trust=True).act([0, 0, 0, 0]) in (0, 1)


def test_a_run_that_names_nothing_needs_no_trust_and_other_line_endings_change_nothing(user):
    train()
    user()
    assert tutelage.resume("run", steps=2).updates == 2
    shutil.rmtree("run")
    train(data="demos")
    Path("run/config.yaml").write_bytes(
        Path("run/config.yaml").read_bytes().replace(b"\n", b"\r\n")
    )
    assert tutelage.resume("run", steps=2).updates == 2


def test_an_outside_file_is_not_opened_until_it_is_named(user, monkeypatch):
    train(data="demos")
    user()
    with monkeypatch.context() as patch:
        patch.setattr("tutelage.data.sources.find_files", None)
        with pytest.raises(InputError, match=r"outside file .*demos.*--set data="):
            tutelage.resume("run", steps=2)
        page = tutelage.report("run", out="page.html", clip=False).read_text()
    assert "The demonstrations are left out" in page
    assert tutelage.resume("run", steps=2, settings={"data": "demos"}).updates == 2
    assert tutelage.resume("run", steps=3).updates == 3


def test_a_run_of_the_first_release_resumes_with_its_data_but_quotes_no_other(user, cli):
    train(data="demos")
    edit({}, unmarked=True)
    assert tutelage.resume("run", steps=2).updates == 2
    assert "owner" not in read_yaml(Path("run/config.yaml"))["versions"]
    Path("staff.csv").write_text("name,salary\nSomebody Private,1.5\n")
    edit(
        {
            "data": {
                "source": "../staff.csv",
                "options": {"observations": "name", "actions": "salary"},
            }
        }
    )
    said = cli("resume", "run", "--steps", 3).err + cli("report", "run", "--out", "a.html").err
    assert "Somebody" not in said + Path("a.html").read_text() and "--trust" in said
    assert "Somebody" in cli("resume", "run", "--steps", 3, "--trust").err


@pytest.mark.parametrize("name", ["metrics.jsonl", "given-data-0/part-00000.parquet"])
def test_a_link_out_of_a_run_is_not_followed(name, user):
    train()
    Path("private").write_text("mine" * 1000)
    Path("run", name).unlink()
    Path("run", name).symlink_to(Path("private").absolute())
    for command in (
        lambda: tutelage.resume("run", steps=2),
        lambda: tutelage.report("run", out="a.html"),
    ):
        with pytest.raises(InputError, match=f"its {name} is a link to"):
            command()
    assert Path("private").read_text() == "mine" * 1000


def test_a_link_that_the_owner_has_laid_before_training_is_theirs(user):
    Path("scratch").mkdir()
    Path("run").mkdir()
    Path("run/checkpoints").symlink_to("../scratch")
    tutelage.train(algo="bc", data="demos", steps=1, out="run", force=True)
    assert tutelage.resume("run", steps=2).updates == 2


@pytest.mark.usefixtures("no_ray")
@pytest.mark.parametrize("changes", [{"env": "theirs:env"}, {"recorded.working_folder": "sweep"}])
def test_a_strangers_sweep_does_not_go_on_unasked(changes, user):
    shutil.copytree(STORED / "sweep-v1", "sweep")
    edit(changes, file="sweep/sweep.yaml")
    Path("sweep/variant-1-seed-1/trial.json").unlink()
    with pytest.raises(InputError, match="--trust"):
        tutelage.resume("sweep")
    assert not Path("ran").exists()
    with pytest.raises(AssertionError, match="Ray was about to start"):
        tutelage.resume("sweep", trust=True)


def test_a_key_that_others_could_have_written_vouches_for_nothing(user, monkeypatch, here):
    monkeypatch.setenv("XDG_STATE_HOME", str(here))
    train(data="demos")
    assert Path("tutelage/key").stat().st_mode & 0o777 == 0o600
    Path("tutelage").chmod(0o777)
    with pytest.raises(InputError, match="--trust"):
        tutelage.resume("run", steps=2)
    assert toys.arrays("run")["updates"] == 1


def test_giving_a_stage_again_does_not_vouch_for_what_the_run_has_stored_in_it(user):
    train(stages=[{"algo": "bc", "steps": 1}], steps=2)
    edit({"stages": [{"algo": "bc", "steps": 1, "losses": {"theirs": {"name": "theirs:env"}}}]})
    user()
    with pytest.raises(InputError, match="names the code theirs:env"):
        tutelage.resume("run", steps=3, settings={"stages": [{"algo": "bc"}]})
    assert not Path("ran").exists()
