"""Policy gradient with an imitation loss on CartPole, from what an earlier run collected."""

import tempfile

import tutelage

with tempfile.TemporaryDirectory() as folder:
    task = {"algo": "pg", "env": "CartPole-v0", "evaluation": {"every": 1000}}
    first = tutelage.train(task, steps=60_000, out=f"{folder}/first", settings={"record": True})

    # Its early episodes are poor, so only the latest serve as demonstrations.
    demos = tutelage.read(first.path / "experience")[-50:]
    run = tutelage.train(
        task,
        data=demos,
        losses={"cloning": {"weight": 10}},  # policy loss + 10 × imitation loss
        seed=1,
        stop_at_return=190,
        out=f"{folder}/second",
    )
    print(
        f"Policy loss {run.metrics['policy/loss']:.3f}, imitation {run.metrics['cloning/loss']:.3f}"
    )
    assert run.stopped == "return"
