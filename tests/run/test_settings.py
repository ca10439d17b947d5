import pytest
import toys

import tutelage
from tutelage import InputError
from tutelage.config.combining import combine
from tutelage.config.text import parse_pairs, read_yaml


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_is_read_as_version_1_2_however_it_was_saved(encoding, here):
    (here / "a.yaml").write_bytes("rate: 1e-4\r\nword: no\r\nname: é\r\n".encode(encoding))
    assert read_yaml(here / "a.yaml") == {"rate": 0.0001, "word": "no", "name": "é"}


def test_pairs_are_read_as_yaml():
    pairs = ["a.b=[64,64]", "c=1e-4", "d=my_code:source", "e=x=y"]
    assert parse_pairs(pairs) == {"a.b": [64, 64], "c": 1e-4, "d": "my_code:source", "e": "x=y"}


def test_later_layers_win_key_by_key():
    file = {"env": {"id": "A", "kwargs": {"g": 1}}, "data": ["a", "b"]}
    assert combine(file, {"env": "B", "data": "c"}, {"env.kwargs.h": 2}) == {
        "env": {"id": "B", "kwargs": {"g": 1, "h": 2}},
        "data": {"sources": ["c"]},
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner.learnig_rate": 1}, "'learner.learnig_rate'. Did you mean 'learning_rate'"),
        ({"evalution.every": 1}, "Did you mean 'evaluation'"),
        ({"learner.batch_size": 0}, "'learner.batch_size' cannot be 0"),
        ({"learner.batch_size": 1.5}, "cannot be 1.5"),
        ({"learner.learning_rate": float("inf")}, "finite"),
        ({"learner.activation": "rleu"}, "Did you mean 'relu'"),
        ({"learner.hidden": [60000, 60000]}, "past the limit"),
        ({"evaluation": 5}, "is a section"),
        ({"algo": "cloning"}, "no learner named 'cloning'"),
        ({"action_bounds": [1, -1]}, "LOW below HIGH"),
        ({"stop_at_return": 1}, "needs an environment"),
        ({"trunk.options.width": 3}, "Name it with --trunk"),
        ({"trunk": {"name": "toys:Trunk", "options": {"act": abs}}}, "already built"),
        ({"explore": "ou"}, "'explore' would do nothing"),
        ({"data": None}, "--data"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(settings, message, here):
    with pytest.raises(InputError, match=message):
        tutelage.train(data=toys.linear(), settings=settings)
    assert not any(here.iterdir())


ALIAS_BOMB = "a0: &a0 [1]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(20)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: 1\nsteps: 2", "line 2.*duplicate"),
        ("a: [1", "line 1"),
        ("- a list", "key: value"),
        ("a: !!python/object/apply:os.mkdir [marker]", "constructor"),
        ("a: " + "[" * 5000, "depth|deep"),
        (ALIAS_BOMB, "100,000 values"),
        ("#" * 2**21, "larger than"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused(text, message, here):
    (here / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        tutelage.train("a.yaml")
    assert not (here / "marker").exists()
