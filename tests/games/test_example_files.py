"""ML-Agents' 39 example trainer files. benchmarks/unity/files.py trains every one."""

import pytest
import stand_ins
from example_files import trained

import tutelage
from tutelage.api.configuring import Request
from tutelage.config.text import read_yaml


def test_four_are_refused_and_the_others_lose_next_to_nothing(samples):
    refused, notes = [], {}
    for file in sorted((samples / "mlagents_config").glob("*/*.yaml")):
        request = Request(file, {"env": "unity://editor", "data": "a.demo"}, {}, trust=False)
        names = request.trainer_file.behaviors
        try:
            for name in names:
                request.settings(None, name, names)
                notes[file, name] = request.trainer_file.translate(name)[1]
        except tutelage.InputError as error:
            assert "pass --algo ppo" in str(error)
            refused.append(file.parent.name)
    assert refused == ["poca"] * 4 and len({file for file, _ in notes}) == 35
    told = {" ".join(note.split()[:2]) for each in notes.values() for note in each}
    assert told == {"gail does", "All rewards", "vis_encode_type match3"}


@pytest.mark.parametrize(
    ("file", "logged"),
    [
        ("imitation/Pyramids.yaml", {"gail/loss", "curiosity/error", "cloning/loss"}),
        ("sac/FoodCollector.yaml", {"policy/discrete_temperature"}),
        ("ppo/Sorter_curriculum.yaml", {"policy/clipped"}),
    ],
)
def test_a_file_trains_in_a_game_with_its_spaces(file, logged, samples, game, quick_compiling):
    (run,) = trained(samples / "mlagents_config" / file, stand_ins.PYTHON, game)
    assert logged <= run.metrics.keys() and run.model.is_file()
    assert any("BufferSensor" in each for each in run.warnings) == ("Sorter" in file)
    assert read_yaml(run.path / "config.yaml")["env"]["game"]["behavior"] == run.behavior
