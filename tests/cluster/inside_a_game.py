import grpc  # noqa: F401 (A user's script may have imported it before Ray starts.)
import stand_ins
import toys
from isolation import eventually, require_isolation
from stand_ins import BRISK

import tutelage

require_isolation()


def test_workers_play_their_own_copies_follow_the_lessons_and_outlive_a_crash(here):
    probe = {"name": "Probe", "branches": [3], "agents": 2, "blind": True, "statistics": True}
    build = stand_ins.StandIn(probe, fault={"kind": "crash", "at": 200})
    first = {"value": 1, "completion_criteria": {"measure": "progress", "threshold": 0.5}}
    settings = {"workers": 2, "env.game.parameters.worth.curriculum": [first, {"value": 3}]}
    run = tutelage.train(BRISK | settings | {"log_every": 256}, env=build.env, steps=1024)
    assert run.updates == 1024 / 64 * 2 * 10  # A rollout's size is the total over the workers.
    assert run.metrics["workers/restarts"] == 2 and run.metrics["game/Probe/Mean"] == 2
    assert run.evaluation.return_mean == 30 and toys.log(run)[-1]["train/return_mean"] > 20
    assert sorted(event["seed"] for event in build.events("greeted")) == [0, 1, 2, 3, 4]
    eventually(lambda: not build.running())
