import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import browser
import numpy as np
import pytest
import toys
from gymnasium import spaces
from PIL import Image

import tutelage
from tutelage.config.combining import combine
from tutelage.config.text import read_yaml, to_yaml
from tutelage.core.form import Form
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.layers import Layers
from tutelage.nets.normalizer import Statistics
from tutelage.nets.trained import Networks, Trained
from tutelage.reporting import actions, charts, learning
from tutelage.reporting.runs import read_groups
from tutelage.sweeps.folder import RETURN, Outcome, SweepFolder
from tutelage.sweeps.plan import Plan, Trial
from tutelage.sweeps.results import results

STORED = Path(__file__).parent.parent / "stored" / "run-v1"
HOSTILE = "<img src=x onerror=alert(1)><script>$\\frac$\"'&amp;"


def make_run(name, returns=(1, 2, 3), like="td3", lines=None, **changes):
    """A stored run with other settings, and a log that is as small as can be."""
    run = Path(shutil.copytree(STORED / like, name))
    config = read_yaml(run / "config.yaml")
    (run / "config.yaml").write_text(to_yaml(combine(config, changes)), encoding="utf-8")
    lines = lines or [
        {"env_steps": 8 * n, "updates": n, "eval/return_mean": value}
        for n, value in enumerate(returns, 1)
    ]
    text = "".join(json.dumps({"seconds": n} | each) + "\n" for n, each in enumerate(lines, 1))
    (run / "metrics.jsonl").write_text(text)
    return run


def words(*runs, **keywords):
    page = tutelage.report(*runs, out="a.html", force=True, **{"clip": False} | keywords)
    body = page.read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def drawn(runs, metric=learning.EVALUATED, axis="env_steps", early=False):
    """The points of each labelled line."""
    axes = charts.new_axes(charts.SMALL)
    learning.draw(axes, read_groups(runs), learning.Panel(metric, axis, early), {"Level": 7})
    lines, labels = axes.get_legend_handles_labels()
    return {k: v.get_xydata().tolist() for k, v in zip(labels, lines, strict=True)}


def test_a_run_is_shown_whole(cli):
    result = cli("report", STORED / "td3", "--out", "a.html")
    assert result.status == 0
    page = Path("a.html").read_text("utf-8")
    for part in ("Discriminator", "vail/accuracy", "critic/loss", "apart on average", "image/webp"):
        assert part in page


def test_runs_that_differ_only_in_their_seed_are_one_group(here):
    runs = [make_run(f"slow-seed{n}", [0, n + 1], seed=n) for n in range(3)]
    runs += [make_run("fast", [5, 9], learner={"learning_rate": 0.5}), runs[0]]
    assert drawn(runs) == {
        "slow (3 seeds)": [[8, 0], [16, 2]],
        "fast": [[8, 5], [16, 9]],
        "Level (7)": [[0, 7], [1, 7]],
    }
    assert drawn(runs, axis="seconds")["slow (3 seeds)"] == [[1, 0], [2, 2]]
    text = words(*runs)
    assert "95%: −0.4841 to 4.484" in text
    differing = text.partition("Settings that differ")[2].partition("Seeds, and")[0]
    assert differing.split() == "Setting slow fast learner.learning_rate slow 0.01 fast 0.5".split()  # noqa: SIM905


def test_a_repeat_or_other_data_under_the_same_name_is_no_further_seed(here):
    runs = [make_run("a/run"), make_run("b/run"), make_run("c/run", seed=1)]
    (runs[2] / "given-data-0" / "part-00001.parquet").write_text("more")
    assert [group.name for group in read_groups(runs)] == ["a/run", "b/run", "c/run"]


def test_a_cloning_stage_gives_the_first_point_and_charts_of_its_own(here):
    def at(stage, updates, steps, score):
        scores = {"eval/return_mean": score, "policy/loss": -score}
        return {"stage": stage, "updates": updates, "env_steps": steps} | scores

    lines = [at(1, 5, 0, 1), at(1, 10, 0, 2), at(2, 12, 16, 3)]
    runs = [make_run("run", lines=lines, stages=[{"algo": "bc", "steps": 10}])]
    assert drawn(runs)["run"] == [[0, 2], [16, 3]]
    assert drawn(runs, "policy/loss")["run"] == [[16, -3]]
    assert drawn(runs, "policy/loss", "updates", early=True)["run"] == [[5, -1], [10, -2]]
    assert re.search(
        r"bc, then td3 \+ vail.*end of a stage.*Before online training.*stages\.1\.algo bc",
        words(*runs),
    )
    learning.save_returns(read_groups(runs), {"Demonstrations": 4}, here / "a.png")
    assert Image.open("a.png").width > 1000


def test_what_is_missing_is_left_out_with_its_reason(here, capsys):
    run = make_run("run", data="moved", steps=100, env="Gone-v0")
    with (run / "metrics.jsonl").open("a") as log:
        log.write('{"seconds": 4, "upd')
    text = words(run, clip=True)
    for reason in ("unfinished, at 24 of 100", "half-written", "--set data=", "make the env"):
        assert reason in text
    assert "Final return 3 " in text and "apart on average" not in text
    assert capsys.readouterr().err.count("Warning: ") == 4

    demos = tutelage.Dataset([tutelage.Episode(np.ones((3, 3)), np.ones((2, 1)), [20, 22])])
    text = words(run, settings={"data": demos})
    assert "Demonstrations (42)" in text and "apart on average" in text

    shutil.rmtree(run / "checkpoints")
    (run / "checkpoints").mkdir()
    (run / "metrics.jsonl").unlink()
    assert re.search("nothing has been logged.*no finished checkpoint", words(run, clip=True))


def with_successes(name, rates, final_return=0, **changes):
    lines = [
        {"env_steps": 8 * n, "updates": n, "eval/return_mean": final_return}
        | {"eval/success_rate": rate, "eval/success_low": rate / 2, "eval/success_high": 0.9}
        for n, rate in enumerate(rates, 1)
    ]
    return make_run(name, lines=lines, **changes)


def test_a_page_leads_with_success_where_there_is_a_flag(here):
    text = words(with_successes("run", [0.8, 0.6], 5))
    tiles = "Final success rate 60% 95%: 30% to 90% Best success rate 80% at step 8 Final return 5"
    assert tiles in text and "eval/success" not in text
    assert text.index("Success rate against time") < text.index("Return against time")
    assert "uccess" not in words(make_run("plain"))


def test_runs_are_ranked_by_success_and_then_by_return(here):
    runs = [make_run("unflagged", [999], learner={"critics": 3})]
    runs += [with_successes("hovers", [0.1], 90, learner={"critics": 4})]
    runs += [with_successes(f"tied-{n}", [rate], 1, seed=n) for n, rate in enumerate([0.4, 0.8])]
    runs += [with_successes("best", [0.6], 2, learner={"critics": 5})]
    table = words(*runs).partition("Run Final success rate")[2].partition("Ranked by")[0]
    assert re.findall(r"(\w+) td3", table) == ["best", "tied", "hovers", "unflagged"]
    assert "60% 95%: 0% to 100%" in table  # Student's interval of two seeds is 0.6 ± 2.54.


@pytest.mark.parametrize(
    ("env", "steps", "reason"),
    [
        ({}, 200, None),
        ({}, 50, "were stopped after about 50 steps, while the environment's time limit is 200"),
        ({"id": "stranger:Env-v0", "kwargs": {"max_episode_steps": 70}}, 50, "limit is 70"),
        ({"id": "stranger:Env-v0"}, 200, "a length that may not be the environment's"),
    ],
)
def test_the_demonstrations_return_is_shown_only_if_comparable(env, steps, reason, here):
    (here / "stranger.py").write_text("open('ran', 'w').close()")
    episode = tutelage.Episode(np.ones((steps + 1, 3)), np.ones((steps, 1)), np.full(steps, 3))
    run = with_successes("run", [0.5], env=env)
    shutil.rmtree(run / "checkpoints")
    text = words(run, settings={"data": tutelage.Dataset([episode])})
    assert (f"Demonstrations ({3 * steps})" in text) == ("mean return" in text) == (not reason)
    assert not reason or reason in text.partition("return is not shown, since")[2]
    assert not (here / "ran").exists()


def test_a_sweep_with_successes_shows_them_with_the_return_beside(here):
    plan = Plan({"sweep": {"grid": {"name": ["hovers", "finishes"]}, "seeds": 2}})
    folder = SweepFolder.new(Path("sweep"), plan, RETURN)
    folder.write_plan()
    for variant, (score, rates) in enumerate([(90, [0, 0.2]), (30, [0.7, 0.7])], 1):
        for seed, rate in enumerate(rates):
            folder.end(Trial(variant, seed), Outcome("finished", score, 100, success=rate))
    folder.write_results(results(folder))
    text = words("sweep")
    assert "final success rate, and then by the return; higher is better" in text
    assert "Best success rate 70% 95%: 70% to 70% Best variant 2" in text
    assert "Variant 1 Rank 2 Success rate 10% 95%: 0% to 100% Return 90" in text


def test_a_trunk_that_is_not_named_is_not_imported(here):
    run = make_run("run", trunk="stranger:Trunk")
    (record,) = run.glob("checkpoints/*/checkpoint.json")
    record.write_text(record.read_text().replace('"trunk": null', '"trunk": "stranger:Trunk"'))
    assert "name the trunk again" in words(run)


@pytest.mark.parametrize(
    ("stored", "given", "remedy"),
    [
        ({"env": "stranger:Pendulum-v1"}, None, "name it with --env"),
        ({"env.wrappers": ["stranger:Wrapper"]}, "Pendulum-v1", "--set env.wrappers="),
        ({"env.wrappers": [{"name": "RecordVideo", "video_folder": "ran"}]}, None, "env.wrappers="),
        ({"env.kwargs": {"files": [{"a": "ran"}]}}, None, "--set env.kwargs.files="),
        ({"data": "stranger:episodes"}, None, "--set data=stranger:episodes"),
    ],
)
def test_a_strangers_code_is_not_run_unasked(stored, given, remedy, here):
    (here / "stranger.py").write_text("open('ran', 'w').close()")
    assert remedy in words(make_run("run", [], **stored), clip=True, env=given)
    assert not (here / "ran").exists()


def test_an_environment_that_is_named_again_is_made(here):
    name = "gymnasium.envs.classic_control:Pendulum-v1"
    run = make_run("run", [], env={"id": name, "kwargs": {"max_episode_steps": 3}})
    assert "A whole episode: 3 steps" in words(run, clip=True, env=name)


def test_a_discriminator_that_has_won_and_values_that_are_not_finite_are_warned_of(here):
    odd = {"vail/accuracy": 1, "critic/loss": None}
    lines = [{"updates": n, "env_steps": n, "huge": (-1) ** n * 1e308} | odd for n in range(1, 17)]
    text = words(make_run("run", lines=lines))
    assert "almost perfectly" in text and "critic/loss was not finite on 16 lines" in text


def test_a_policy_with_memory_answers_as_it_would_in_play():
    plain = toys.blueprint(spaces.Box(-9, 9, (2,)), spaces.Box(10, 30, (1,)))
    blueprint = Blueprint(plain.observations, plain.actions, form=Form(window=2, chunk=2))
    actor = blueprint.actor(Layers((4,), "tanh"), np.random.default_rng(0))
    trained = Trained(blueprint, Statistics.empty(blueprint.inputs, off=True), Networks(actor))
    seen = np.random.default_rng(0).normal(size=(2, 3, 2))
    demos = tutelage.Dataset(tutelage.Episode(obs, np.full((3, 1), 0.5)) for obs in seen)
    answers = actions.ask(trained, demos, normalized=True)
    policies = [tutelage.Policy(trained) for _ in seen]
    played = [p.act(obs)[0] for p, episode in zip(policies, seen, strict=True) for obs in episode]
    assert answers.taken[0].values.tolist() == played
    assert answers.shown[0].values.tolist() == [25] * 6


@pytest.mark.parametrize("kind", ["branches", "images", "mixed", "scalars"])
def test_recordings_of_any_space_are_drawn(kind, here):
    observations, action_space = toys.SPACES[kind]
    env = {
        "id": toys.Sampler,
        "kwargs": {"observation_space": observations, "action_space": action_space},
    }
    tutelage.record(env=env, policy="random", episodes=2, out="demos", quiet=True)
    text = words("demos")
    assert "Episodes 2 0 terminated, 2 truncated Steps 10 Mean return 5 5 to 5" in text
    assert ("Sample frames" in text) == (kind == "images")
    assert all(name in text for name in tutelage.inspect("demos")["ranges"])


def test_recordings_come_with_the_doctors_warnings_and_need_no_jax(here):
    np.savez("a.npz", observations=np.ones((30, 2)), actions=np.ones(30), terminals=np.ones(30))
    code = (
        "import sys, tutelage; tutelage.report('a.npz', out='a.html'); print('jax' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"
    warnings = tutelage.inspect("a.npz")["warnings"]
    page = html.unescape((here / "a.html").read_text("utf-8"))
    assert warnings and all(warning in page for warning in warnings)


def test_bad_arguments_get_one_message_and_write_nothing(cli, here):
    run, newer, cut = make_run("runs/a"), make_run("newer", format=99), make_run("cut")
    (cut / "config.yaml").write_text("")
    (here / "kept.html").write_text("mine")
    for arguments, message in [
        (["gone"], "no run and no recording at gone"),
        ([run, "gone"], "no run and no recording at gone"),
        ([newer], "Upgrade Tutelage"),
        ([cut], "not a run's whole configuration"),
        (["runs"], "holds some"),
        ([run, run / "given-data-0"], "only runs, or only recordings"),
        ([run, "--set", "learner.hidden=[4]"], "no setting 'learner'"),
        ([run, "--out", "kept.html"], "already exists"),
        ([run, "--force", "--out", run / "metrics.jsonl"], "must end in .html"),
    ]:
        result = cli("report", "--out", "a.html", *arguments)
        assert (result.status, message in result.err) == (2, True), result.err
    assert [path.read_text() for path in here.glob("*.html")] == ["mine"]


def test_a_long_log_makes_a_small_page(here):
    noise = np.random.default_rng(0).normal(size=30_000).tolist()
    assert "Return against time" in words(make_run("run", noise))
    assert (here / "a.html").stat().st_size < 100_000


@pytest.fixture
def chromium(tmp_path):
    if browser.find() is None:
        reason = "Chromium is not on the path. On Debian: apt-get install chromium"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    yield (opened := browser.Browser(tmp_path / "profile"))
    opened.close()


LOOK = """({
    overflow: document.documentElement.scrollWidth - innerWidth,
    scripts: document.querySelectorAll("script, [onerror]").length,
    pictures: [...document.images].map(image => image.naturalWidth),
    labels: [...document.querySelectorAll("svg text")].filter(text => text.checkVisibility()).map(
        text => 12 * text.getScreenCTM().a),
    spilt: [...document.querySelectorAll("svg text")].filter(text => text.checkVisibility()).filter(
        text => {
            const [own, card] = [text, text.closest("figure")].map(e => e.getBoundingClientRect())
            return own.left < card.left || own.right > card.right
        }).length,
    text: document.body.textContent,
})"""


def test_in_a_browser_a_page_asks_for_nothing_fits_and_shows_text_as_text(chromium, here):
    lines = [{"updates": n, "env_steps": n, "eval/return_mean": n, HOSTILE: n} for n in (8, 16)]
    short = {"env.kwargs": {"max_episode_steps": 3}, "learner": {HOSTILE: "w" * 300}}
    runs = [make_run(f"run-{n}", lines=lines, seed=n, **short) for n in (0, 1)]
    runs += [make_run("&lt;" + "long" * 30, env=HOSTILE, data=HOSTILE)]
    frames = {HOSTILE: np.zeros((4, 16, 16, 3), np.uint8), "wide": np.ones((4, 600))}
    episodes = [tutelage.Episode(frames, np.array([0, 1, 0]))]
    demos = tutelage.Dataset(episodes, action_labels=["<b>$x^$", "\0\ud800"], env_id=HOSTILE)
    pages = tutelage.report(*runs, out="runs.html"), tutelage.report(demos, out="demos.html")
    for page in pages:
        for width in (390, 1280):
            chromium.open(page, width)
            chromium.value("document.querySelectorAll('details').forEach(d => d.open = true)")
            look = chromium.value(LOOK)
            asked = [each["request"]["url"] for each in chromium.heard("Network.requestWillBeSent")]
            assert [url for url in asked if not url.startswith("data:")] == [
                page.resolve().as_uri()
            ]
            assert chromium.heard("Log.entryAdded") == []
            assert (look["overflow"], look["scripts"], look["spilt"]) == (0, 0, 0)
            assert min(look["pictures"]) > 0 and min(look["labels"]) >= 11
            assert HOSTILE in look["text"]
    assert "<b>$x^$" in look["text"]

    script = "Object.assign(document.createElement('script'), {text: 'window.ran = true'})"
    assert chromium.value(f"document.body.append({script}), window.ran") is None
