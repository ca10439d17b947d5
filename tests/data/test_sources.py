import dataclasses

import numpy as np
import pytest
import toys

import tutelage
from tutelage import Context, FileSource, InputError


@pytest.fixture
def log(here):
    np.savez(
        "log.npz",
        observations=np.arange(6.0)[:, None],
        actions=np.ones((6, 1)),
        terminals=[0, 1] * 3,
    )
    return "log.npz"


def test_a_source_may_be_a_function_a_path_or_a_registered_name():
    tutelage.register("source", "steady", toys.constant)
    for source in (toys.constant, "toys:constant", "steady"):
        assert tutelage.read(source, value=3.0)[0].actions.tolist() == [[3.0]] * 8


def test_a_source_gets_its_options_and_the_seed_of_the_run(here):
    seen = []

    def source(context):
        seen.append(context)
        yield from toys.linear()

    data = {"sources": [{"source": source, "options": {"a": 1}}], "options": {"b": 2}}
    tutelage.train(data=data, seed=7, steps=1)
    assert seen == [Context({"a": 1, "b": 2}, worker_index=0, worker_count=1, seed=7)]


def test_the_built_in_reader_can_be_subclassed(log):
    class Doubled(FileSource):
        def __call__(self, context):
            for episode in super().__call__(context):
                yield dataclasses.replace(episode, actions=2 * episode.actions)

    assert [e.actions.tolist() for e in tutelage.read(Doubled, path=log)] == [[[2], [2]]] * 3


def test_workers_share_the_episodes_out(log):
    shares = [FileSource(log)(Context(worker_index=i, worker_count=2)) for i in range(2)]
    assert [[e.observations[0, 0] for e in share] for share in shares] == [[0, 4], [2]]


def test_reading_an_endless_source_stops_and_says_so():
    data = tutelage.read(toys.endless, max_steps=100)
    assert data.steps == 100
    assert "had not ended" in data.warnings[0]


def test_an_endless_source_keeps_flowing_through_the_buffer(here):
    def drifting(context):
        """Its first 200 steps, which fill the buffer, say −1; all later ones say +1."""
        for number in range(10**9):
            yield tutelage.Episode(
                np.zeros((10, 1)), np.full((10, 1), -1.0 if number < 20 else 1.0)
            )

    settings = {"data.shuffle_buffer": 200, "action_bounds": [-2, 2], "action_units": "env"}
    early = tutelage.train(data=drifting, steps=250, settings=settings)
    late = tutelage.train(data=drifting, steps=2000, settings=settings)
    assert tutelage.load(early).act([0.0]) == pytest.approx(-1, abs=0.1)
    assert tutelage.load(late).act([0.0]) == pytest.approx(1, abs=0.1)


def failing(context):
    yield toys.linear()[0]
    raise ConnectionError("the database went away")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (failing, "after 1 episodes.*the database went away"),
        (lambda context: [1], "is a int"),
        (lambda context: [], "holds no steps"),
        (lambda too, many: [], "called with a context"),
        ("toys:endles", "Did you mean 'endless'"),
        ("no_such_module:source", "Cannot import 'no_such_module'"),
        ("missing.npz", "No file matches"),
        (r"C:\d\a.csv", "No file matches"),
        ("https://example.invalid/a.json", "is a URL"),
    ],
)
def test_a_bad_source_is_named(source, message):
    with pytest.raises(InputError, match=message):
        tutelage.read(source)


def test_the_format_comes_from_the_content_and_odd_folders_can_be_globbed(log, here):
    folder = here / "my runs é [1]"
    folder.mkdir()
    (here / log).rename(folder / "log.json")
    (folder / "notes.txt").write_text("Recorded on Tuesday.")
    assert tutelage.read(folder / "*.json").format == "d4rl_npz"
    assert "notes.txt" in tutelage.read(folder).warnings[-1]


def test_files_follow_their_numbers_after_the_one_without(here):
    for name, value in (("log10", 10), ("log", 1), ("log2", 2)):
        np.savez(name, observations=[[value]], actions=[0])
    assert [e.observations.item() for e in tutelage.read(here)] == [1, 2, 10]


def test_a_list_is_no_format(log):
    with pytest.raises(InputError, match="There is no format"):
        tutelage.read(log, format=["table"])
    with pytest.raises(InputError, match="cannot write the format"):
        tutelage.convert(log, out="copy", format=["csv"])


def test_converting_without_limits_does_not_need_numpy_2_1(log, monkeypatch):
    def clip(values, least, most):
        assert (least, most) != (None, None), "NumPy 2.0 raises here"
        return np.asarray(values).clip(least, most)

    monkeypatch.setattr(np, "clip", clip)
    assert tutelage.convert(log, out="copy.npz")["episodes"] == 3
