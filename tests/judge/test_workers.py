"""Evaluation on worker processes."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import toys

import tutelage
from tutelage import InputError, RunError

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def task():
    tutelage.record(env="Pendulum-v1", policy="random", episodes=2, out="log")
    evaluation = {"every": 100, "episodes": 3}
    return {"algo": "marwil", "data": "log", "env": "Pendulum-v1", "evaluation": evaluation}


def evaluations(run, name="eval/return_mean"):
    return {line["updates"]: line[name] for line in toys.log(run) if name in line}


def test_workers_change_no_result_and_are_credited_to_the_policy_that_they_played(task):
    alone = tutelage.train(task, steps=400)
    helped = tutelage.train(task, steps=400, settings={"evaluation.workers": 2})
    never = tutelage.train(task, steps=400, settings={"evaluation.every": 0})
    assert toys.same_arrays(alone, helped) and toys.same_arrays(alone, never)
    assert evaluations(helped) == pytest.approx(evaluations(alone), rel=1e-4)
    assert len(set(evaluations(helped).values())) == 4
    best = tutelage.evaluate(helped, checkpoint="best", episodes=3, seed=500_000)
    assert best.return_mean == pytest.approx(max(evaluations(helped).values()), rel=1e-4)
    lines = toys.log(helped)
    first = next(n for n, line in enumerate(lines) if "eval/return_mean" in line)
    assert lines[first - 1]["updates"] > lines[first]["updates"]  # Training went on meanwhile.


@pytest.mark.parametrize(("workers", "updates"), [(0, 300), (1, 400)])
def test_the_stop_rule_waits_for_a_full_window_of_returns(task, workers, updates):
    settings = {"evaluation.smoothing": 3, "evaluation.workers": workers}
    run = tutelage.train(task, steps=1000, stop_at_return=-5000, settings=settings)
    assert (run.stopped, run.updates) == ("return", updates)
    plain = list(evaluations(run).values())
    assert evaluations(run, "eval/return_smoothed")[updates] == pytest.approx(sum(plain[-3:]) / 3)


def episode_returns(run):
    """Of the four policies that a run of 400 updates kept, from the starts of its evaluations."""
    return [
        tutelage.evaluate(run, checkpoint=step, episodes=3, seed=500_000).returns
        for step in (100, 200, 300, 400)
    ]


@pytest.mark.parametrize(("window", "workers"), [(7, 0), (7, 1), (2, 0)])
def test_a_window_of_episodes_is_filled_from_earlier_evaluations_across_a_resume(
    task, window, workers
):
    settings = {"evaluation.smoothing_episodes": window, "evaluation.workers": workers}
    run = tutelage.train(task, steps=200, settings=settings | {"keep_every": 100})
    run = tutelage.resume(run, steps=400)
    a, b, c, d = episode_returns(run)
    windows = [a, a + b, a[2:] + b + c, b[2:] + c + d] if window == 7 else [a, b, c, d]
    assert list(evaluations(run, "eval/return_smoothed").values()) == pytest.approx(
        [sum(returns) / len(returns) for returns in windows], rel=1e-4
    )


def test_the_stop_rule_does_not_wait_for_a_full_window_of_episodes(task):
    settings = {"evaluation.smoothing_episodes": 7}
    run = tutelage.train(task, steps=1000, stop_at_return=-5000, settings=settings)
    assert (run.stopped, run.updates) == ("return", 100)


@pytest.mark.parametrize(
    ("other", "message"),
    [({"evaluation.smoothing": 2}, "Leave one out"), ({"evaluation.every": 0}, "no evaluations")],
)
def test_a_window_of_episodes_that_cannot_apply_is_refused(task, other, message):
    with pytest.raises(InputError, match=message):
        tutelage.train(task, settings={"evaluation.smoothing_episodes": 7} | other)


TROUBLE = """
    import os, time
    from gymnasium.envs.classic_control import PendulumEnv

    class Trouble(PendulumEnv):
        steps = 0

        def __init__(self, how):
            super().__init__()
            self.how = how

        def step(self, action):
            print("Printing does no harm.", flush=True) if self.steps == 0 else None
            self.steps += 1
            if self.steps == 20:
                open(f"pid-{os.getpid()}", "w").close()
                exec(self.how)
            return super().step(action)
"""


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("1 / 0", r"worker 0: .*failed at step 20.*ZeroDivisionError"),
        ("raise SystemExit", r"worker 0: .*failed at step 20.*called sys\.exit\(\)"),
        ("os._exit(3)", "worker 0 exited with the status 3"),
        ("time.sleep(600)", "worker 0 hangs.*no step for 2 s"),
        # A simulator that it forked holds its pipes open.
        ("os.fork() or time.sleep(600); os._exit(3)", "worker 0 exited with the status 3"),
    ],
)
def test_a_worker_in_trouble_is_named_and_the_run_is_saved(task, how, message, here):
    (here / "trouble.py").write_text(textwrap.dedent(TROUBLE))
    env = {"id": "trouble:Trouble", "kwargs": {"how": how}}
    settings = {"evaluation.workers": 1, "evaluation.timeout": 2}
    with pytest.raises(RunError, match=f"{message}.*is sound"):
        tutelage.train(task, env=env, steps=300, out="run", settings=settings)
    assert tutelage.load("run").act([1, 0, 0]).shape == (1,)
    (marker,) = here.glob("pid-*")
    with pytest.raises(ProcessLookupError):
        os.kill(int(marker.name[4:]), 0)


def test_a_worker_that_is_refused_a_copy_names_the_setting(task, here):
    code = "import gymnasium\ndef make():\n    open('port', 'x').close()\n"
    (here / "single.py").write_text(code + "    return gymnasium.make('Pendulum-v1')")
    with pytest.raises(RunError, match=r"FileExistsError.*Set evaluation\.workers=0"):
        tutelage.train(task, env="single:make", steps=10, settings={"evaluation.workers": 1})
    (here / "port").unlink()
    assert tutelage.train(task, env="single:make", steps=10).evaluation.episodes == 3


def test_a_script_with_its_own_environment_and_no_main_guard_runs_once(task):
    script = f"""
        import gymnasium, tutelage
        from gymnasium.envs.classic_control import PendulumEnv

        class Mine(PendulumEnv):
            def step(self, action):
                return super().step(action)[0], 1.0, False, False, {{}}

        gymnasium.register("Mine-v0", "__main__:Mine", max_episode_steps=7)
        run = tutelage.train({task}, env="Mine", steps=10, settings={{"evaluation.workers": 2}})
        print(run.evaluation.returns)
    """
    Path("script.py").write_text(textwrap.dedent(script))
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True)
    assert done.stdout == "(7.0, 7.0, 7.0)\n"
    assert "fork" not in done.stderr and "Traceback" not in done.stderr
