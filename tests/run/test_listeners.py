import pytest
import toys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tutelage

pytestmark = pytest.mark.usefixtures("here", "quick_compiling")

CONFIG = toys.small("bc") | {"steps": 10, "log_every": 2}


def test_a_callback_hears_the_log_and_may_stop_the_run():
    heard = []
    run = tutelage.train(
        CONFIG, data=toys.linear(), callback=lambda line: heard.append(line) or len(heard) == 3
    )

    assert heard == toys.log(run)
    assert (run.updates, run.stopped) == (6, "callback")
    assert tutelage.resume(run).updates == 10


def test_a_callback_that_raises_is_named_and_the_run_is_saved():
    with pytest.raises(tutelage.RunError, match=r"callback raised KeyError.*step 2 is sound"):
        tutelage.train(CONFIG, data=toys.linear(), out="run", callback=lambda line: line["typo"])


def test_tensorboard_reads_the_log_across_a_resume():
    first = tutelage.train(CONFIG | {"tensorboard": True}, data=toys.linear(), out="my runs é [1]")
    run = tutelage.resume(first, steps=14)
    events = EventAccumulator(str(run.path / "tensorboard")).Reload().Scalars("policy/loss")

    assert [event.step for event in events] == [2, 4, 6, 8, 10, 12, 14]
    logged = [line["policy/loss"] for line in toys.log(run)]
    assert [event.value for event in events] == pytest.approx(logged)
