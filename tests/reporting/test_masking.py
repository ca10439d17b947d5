"""A page can be passed around: it has no secrets, and nothing of the machine that made it."""

import html
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import tutelage
from tutelage.config.combining import combine
from tutelage.config.text import read_yaml, to_yaml
from tutelage.data.checks.survey import Survey
from tutelage.reporting import of_recordings
from tutelage.reporting.masking import Mask
from tutelage.reporting.runs import read_groups
from tutelage.reporting.secrets import is_secret_name
from tutelage.sweeps.folder import RETURN, Outcome, SweepFolder
from tutelage.sweeps.plan import Plan
from tutelage.sweeps.results import results

STORED = Path(__file__).parent.parent / "stored" / "run-v1" / "td3"


def make_run(name, **changes):
    run = Path(shutil.copytree(STORED, name))
    (run / "config.yaml").write_text(to_yaml(combine(read_yaml(run / "config.yaml"), changes)))
    (run / "metrics.jsonl").write_text("")
    return run


def page_of(*things, **keywords):
    page = tutelage.report(*things, out="a.html", force=True, **keywords)
    return html.unescape(page.read_text("utf-8"))


def words(page):
    return " ".join(re.sub(r"<[^>]*>", " ", page.partition("<body>")[2]).split())


def test_secrets_are_told_from_ordinary_settings_by_name():
    secret = """key api_key apiKey APIKEY X-Api-Key wandb_key token authToken HF_TOKEN password
    db_passwd PGPASSWORD pwd client_secret auth basic_auth Authorization credentials Cookie
    aws_access_key_id private_key passphrase token2 api_keys db.pass credentials.user"""
    ordinary = """keys obs_key filter_keys sort_key keyframe keyboard monkey author max_tokens
    tokenizer token_dim pad_token passive bypass low_pass sigma seed path pattern key_size"""
    assert [name for name in secret.split() if not is_secret_name(name)] == []
    assert [name for name in ordinary.split() if is_secret_name(name)] == []


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgres://ann:p@ss/w#rd@db:5432/logs", "postgres://•••@db:5432/logs"),
        ("redis://:hunter2@db", "redis://•••@db"),
        ("https://t0ken@host/a.git", "https://•••@host/a.git"),
        ("ann:hunter2@tcp(db)/logs", "ann:•••@tcp(db)/logs"),
        ("https://h/a/b?level=3&api_key=x1&sig=y", "https://h/a/b?level=3&api_key=•••&sig=•••"),
        ("Server=db;Pwd=two words;Port=1", "Server=db;Pwd=•••;Port=1"),
        ("host=db password=x1 port=1", "host=db password=••• port=1"),
        ("""{"token": "a b", 'level': 3}""", """{"token": "•••", 'level': 3}"""),
        ("sim --password x1 --fast", "sim --password ••• --fast"),
        ("Authorization: Bearer abc.def", "Authorization: •••"),
        ("No /srv/ann/demos. Check and/or mend it.", "No …/demos. Check and/or mend it."),
        ("In /srv/My Big Files/a.csv, line 3", "In …/a.csv, line 3"),
        ("/srv/x/a.csv lacks eval/return", "…/a.csv lacks eval/return"),
        ('File "/srv/a, b/my sim.py", line 3', 'File "…/my sim.py", line 3'),
        (r"No C:\Users\Ann Lee\logs\a.csv here", "No …/a.csv here"),
        (r"'D:\\work\\a.csv' and \\nas\team\b.csv", "'…/a.csv' and …/b.csv"),
        ("--set data=/srv/x/a, ~/x/b or ../../x/c", "--set data=…/a, …/b or …/c"),
        ("file:///srv/x/a and sqlite:////srv/x/b", "file:…/a and sqlite:…/b"),
        ("/home/ann and /Users/bob/", "~ and ~"),
        ("The worker (ip=10.1.2.3) left ray://head:1", "The worker (ip=•••) left ray://•••:1"),
    ],
)
def test_a_text_that_gives_itself_away_is_masked(text, shown):
    assert Mask().message(text) == shown
    assert Mask().message(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "ALE/Pong-v5, runs/a/b, eval/return_mean, /cmd_vel, 1 / 2",
        "https://example.org:8080/a/b@c?level=3 s3://bucket/a/b",
        "{key: Box((2,), float32), token: Discrete(3)}",
        "auth:make_env, KeyError: 'x', --set env.kwargs.token=VALUE.",
    ],
)
def test_ordinary_text_stays(text):
    assert Mask().message(text) == text


def test_what_the_settings_hold_is_found_again_in_any_form():
    long, folder = "Zx9/quite+long&odd'secret", "/mnt/Acme, Inc. (the new and secret lab)/ann"
    mask = Mask({"token": long, "pin": 4711, "data": [f"{folder}/a.csv", "/home/ann/b"]})
    for form in (long, repr(long + '"'), long[:15], "Zx9%2Fquite%2Blong%26odd%27secret"):
        assert "quite" not in mask.message(f"Refused {form}!")
    assert mask.message("4711 is not 47110") == "••• is not 47110"
    assert mask.message(f"No {folder}/c.csv in /scratch/of-ann.") == "No …/c.csv in …/of-•••."


def test_a_run_shows_no_secret_and_no_path_by_any_route(here):
    kwargs = {
        "apiKey": "hush-1",
        "login": {"user": "hush-2", "pin": 987654},
        "servers": [
            {"url": "https://ann:hush-3@sim.example/v1", "headers": [["Cookie", "hush-4"]]}
        ],
        "argv": ["--token", "hush-5", "--level", "easy"],
        "variables": [{"name": "DB_PASSWORD", "value": "hush-6"}],
        "remark": "it is hush-1",
        "model": r"C:\Users\hush\My Models\arm.xml",
        "obs_key": "pixels",
    }
    run = make_run(
        "run",
        env={"kwargs": kwargs, "wrappers": [{"name": "Remote", "secret": "hush-7"}]},
        data={"sources": [str(here / "hush, hush" / "demos")], "options": {"auth": "hush-8"}},
        cluster={"address": "hush.example:6379"},
        versions={"owner": "hush-9"},
    )
    page = page_of(run.absolute())
    assert not re.findall(rf"hush|987654|owner|{re.escape(here.name)}", page)
    for kept in ("sim.example/v1", "--level, easy", "…/arm.xml", "…/demos", "obs_key pixels"):
        assert kept in words(page)


def test_a_secret_that_is_given_to_the_report_stays_off_it_too(here):
    page = page_of(make_run("run"), settings={"env.kwargs.token": "hush-1"})
    assert "There is no clip" in page and "hush" not in page


def test_runs_that_differ_only_in_what_is_masked_are_still_told_apart(here):
    def run(name, token, folder, seed):
        return make_run(name, seed=seed, env={"kwargs": {"token": token, "map": f"/{folder}/m"}})

    runs = [run("a-0", "hush-1", "x", 0), run("a-1", "hush-1", "x", 1), run("b", "hush-2", "y", 2)]
    assert [len(group.runs) for group in read_groups(runs)] == [2, 1]
    differing = words(page_of(*runs, clip=False)).partition("Settings that differ")[2]
    assert "token a ••• (1) b ••• (2) env.kwargs.map a …/m (1) b …/m (2)" in differing


def test_the_names_of_runs_hold_no_user_and_no_shared_folders(here):
    runs = [make_run(f"home/{user}/lab/runs/a") for user in ("ann", "bob")]
    assert [group.name for group in read_groups(runs)] == ["•••/…/a (1)", "•••/…/a (2)"]


def test_a_sweep_shows_no_secret_and_no_path_by_any_route(here):
    grid = {"env.kwargs.token": ["hush-1", "hush-2"], "data": ["/hush/a/d", "/hush/b/d"]}
    grid["env.wrappers"] = [[{"name": "Remote", "password": "hush-3"}]]
    drawn = {"env.kwargs.pin": {"integer": [7000, 7009]}}
    values = {"cluster.address": "hush.example:6379", "env.kwargs.url": "db://ann:hush-4@db"}
    plan = Plan(values | {"sweep": {"grid": grid, "random": drawn, "samples": 1}})
    folder = SweepFolder.new(Path("sweep"), plan, RETURN)
    folder.write_plan()
    error = 'hush.example refused hush-1 and hush-4.\n  File "/hush/my code/sim.py", line 3'
    for trial in plan.trials:
        sound = Outcome("finished", trial.variant, 10, warnings=("No /hush/a/d/x.csv.",))
        folder.end(trial, sound if trial.variant > 1 else Outcome("failed", error=error))
    folder.write_results(results(folder))
    page = page_of("sweep")
    assert "hush" not in page and not re.search(r"\b700\d\b", words(page))
    assert "env.kwargs.token=••• (2), data=…/d (2), env.wrappers=" in page
    assert ">••• (1)</text>" in page and "…/sim.py" in page


def test_recordings_show_no_secret_and_no_path(here):
    Path("log.csv").write_text("obs,action,odd\n0.5,1,3\n0.7,0,4\n")
    page = page_of(here / "log.csv")
    assert "…/log.csv: left out" in page and here.name not in page

    episodes = [tutelage.Episode(np.ones((3, 2)), np.array([0, 1]))]
    dataset = tutelage.Dataset(episodes, action_labels=["/hush/a", "b"], env_id="x://a:hush@b")
    given = {"env.kwargs.token": "hush-1"}
    page = of_recordings.page("Demos", Survey(dataset), ["Refused hush-1."], given)
    assert "Refused •••." in page and "hush" not in page
