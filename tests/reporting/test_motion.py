"""Chunks along demonstrated episodes: the figures, and their section of the page."""

import html
import itertools
import re

import numpy as np
import pytest
import toys
from gymnasium import spaces

import tutelage
from tutelage.core.form import Form
from tutelage.judge import motion
from tutelage.nets.blueprint import Blueprint
from tutelage.nets.layers import Layers
from tutelage.nets.normalizer import Statistics
from tutelage.nets.trained import Networks, Trained
from tutelage.reporting import chunks
from tutelage.reporting.charts import Easel, Pen

HOSTILE = "<script>$\\frac$"


def untrained(actions, **form):
    plain = toys.blueprint(spaces.Box(-9, 9, (2,)), actions)
    blueprint = Blueprint(plain.observations, plain.actions, form=Form(**form))
    actor = blueprint.actor(Layers((4,), "tanh"), np.random.default_rng(0))
    return Trained(blueprint, Statistics.empty(blueprint.inputs, off=True), Networks(actor))


def episodes_of(*tracks):
    rng = np.random.default_rng(0)
    return [tutelage.Episode(rng.normal(size=(len(t) + 1, 2)), np.array(t)) for t in tracks]


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def section(trained, dataset, held=()):
    followed = chunks.follow(trained, dataset, False, held)
    return chunks.section(Easel(), [(Pen.numbered(0), "run", followed)], named=False)


def test_errors_and_roughness_are_as_worked_on_paper():
    shown = np.array([[0.0, 1, 3, 6, 10], [0, 0, 2, 2, 0]]).T
    chosen = np.array([[9.0, 9, 4, 4, 10], [1, 1, 2, 0, 0]]).T
    errors = motion.errors([shown, shown[:1]], [chosen, chosen[:1]], stretch=2, dimensions=1)
    # Steps 2, 3 and 4 count. Holding gives 1, 1, 6 for the joint, and 0, 0, 2 for the choice.
    assert errors.counts.tolist() == [2, 1]
    assert errors.policy.tolist() == [[1 + 0, 0], [2, 1]]
    assert errors.holding.tolist() == [[2 + 4, 2], [5, 1]]
    assert np.array(errors.means()) == pytest.approx(np.array([[1, 1 / 3], [11 / 3, 1]]))
    # The second differences are −5, 5 and 6, and none is taken across two episodes.
    assert motion.roughness([chosen, chosen[:2]])[0] == pytest.approx((86 / 3) ** 0.5)
    assert motion.switching([shown, shown[2:4]])[1] == 2 / 5


def test_a_policy_is_followed_as_it_would_act_while_it_watches():
    form = {"window": 2, "past_actions": 2, "chunk": 3}
    space, rng = spaces.Box(10, 30, (1,)), np.random.default_rng(1)
    episodes = episodes_of(*(rng.uniform(-1, 1, (steps, 1)) for steps in (4, 9)))
    found = motion.follow(untrained(space, execute=2, **form), episodes, normalized=True, steps=8)
    for execute, tracks in ((2, found.taken), (None, found.planned)):
        for episode, shown, track in zip(episodes, found.shown, tracks, strict=True):
            applied = 20 + 10 * episode.actions[:8]
            policy = tutelage.Policy(untrained(space, execute=execute, **form))
            steps = zip(episode.observations, [None, *applied[:-1]], strict=False)
            acted = [policy.act(obs, previous_action=previous) for obs, previous in steps]
            assert track == pytest.approx(np.array(acted))
            assert shown == pytest.approx(applied)
    assert not np.allclose(found.taken[1], found.planned[1])


def test_a_limit_on_steps_does_not_pull_the_policy_towards_the_demonstrator():
    trained = untrained(spaces.Box(-100, 100, (1,)), chunk=2, max_step=(1e-3,))
    found = motion.follow(trained, episodes_of([[99.0]] * 6), False, 6)
    (taken,), (planned,) = found.taken, found.planned
    assert taken[0] == planned[0] and np.abs(taken - 99).min() > 10
    assert np.abs(np.diff(taken, axis=0)).max() == pytest.approx(1e-3)
    assert np.abs(np.diff(planned, axis=0)).max() > 1e-2


def test_choices_are_set_beside_repeating_the_last():
    demos = tutelage.Dataset(episodes_of([0, 0, 0, 1, 1, 1]))
    text = words(section(untrained(spaces.Discrete(2), chunk=2), demos))
    assert "Accuracy of repeating 75%" in text and "Demonstrator's switches 20%" in text
    assert "Nothing was held out" in text and "Joint" not in text


def test_what_is_left_out_is_counted_and_short_episodes_have_no_error(monkeypatch):
    for name, value in {"EPISODES": 2, "STEPS": 2, "MAX_PANELS": 1, "MAX_ROWS": 2}.items():
        monkeypatch.setattr(chunks, name, value)
    demos = tutelage.Dataset(episodes_of(*[np.zeros((3, 4))] * 3))
    text = words(section(untrained(spaces.Box(-1, 1, (4,)), chunk=4), demos, held=None))
    for part in (
        "On 2 of the 3 episodes, up to step 2, which leaves out 2 later steps",
        "may have been trained on",
        "no error to give",
        "Policy's error – Error of holding still – Policy's roughness –",
        "Not listed: 2 more",
        "Not drawn: 3 more joints",
    ):
        assert part in text


def test_a_run_without_a_simulator_shows_its_joints_by_name_on_held_out_episodes(here):
    steps = np.arange(12.0)
    track = np.stack([3 * steps, 50 + 5 * (-1) ** steps], axis=1)
    names = {"actions": ["elbow", HOSTILE]}
    demos = tutelage.Dataset(episodes_of(*itertools.repeat(track, 10)), columns=names)
    policy = {"chunk": 4, "execute": 2, "head": "flow"}
    settings = {"policy": policy, "learner": {"hidden": [4], "batch_size": 4}}
    tutelage.train(algo="bc", data=demos, steps=2, out="run", settings=settings, quiet=True)
    page = tutelage.report("run", out="a.html").read_text("utf-8")
    text = words(page.partition("<h2>Motion")[2].partition("<h2>")[0])
    assert "On 2 held-out episodes. The policy chooses 4 actions at a time, and takes the" in text
    # Holding falls behind by 3, 6, 9 and 12 at the elbow, and by 10, 0, 10 and 0 at the other.
    rows = re.findall(
        r"still ([\d.]+) the 2 taken: ([\d.]+) .*? Demonstrator's roughness (\S+)", text
    )
    assert [float(each) for row in rows for each in row] == pytest.approx(
        [7.5, 4.5, 0, 5, 5, 20], abs=1e-4
    )
    assert 'aria-label="elbow, predicted chunks"' in page
    assert HOSTILE in text and "<script" not in page


def test_a_flow_policy_is_shown_over_the_episodes_that_it_held_out(here):
    demos = tutelage.Dataset(episodes_of(*itertools.repeat(np.arange(16.0)[:, None], 10)))
    settings = {"learner": {"width": 4, "blocks": 0, "batch_size": 4}}
    tutelage.train(algo="flow", data=demos, steps=2, out="run", settings=settings, quiet=True)
    text = words(tutelage.report("run", out="a.html").read_text("utf-8"))
    assert "On 2 held-out episodes" in text
    assert "nothing was held out" not in text
