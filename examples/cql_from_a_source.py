"""CQL from a Source that wraps the JSON reader, evaluated on two workers until it reaches -600.

    python examples/cql_from_a_source.py enormous.zip

The file is RLlib's log of a Pendulum expert, `rllib/tests/data/pendulum/enormous.zip`.
"""

import sys
import tempfile

import tutelage


def json_files(context):
    return tutelage.FileSource(context.options["files"], format="rllib_json")(context)


tutelage.register("source", "json-files", json_files)

CONFIG = {
    "algo": "cql",
    "env": "Pendulum-v1",
    "action_units": "normalized",
    "learner": {"batch_size": 2000, "critics": 2, "cloning_updates": 100},
    "evaluation": {"every": 50, "episodes": 10, "workers": 2, "smoothing_episodes": 5},
    "stop_at_return": -600,
}

if __name__ == "__main__":
    # A Source is given as itself, by its registered name, or by its import path.
    for source in (json_files, "json-files", "cql_from_a_source:json_files"):
        with tempfile.TemporaryDirectory() as folder:
            data = {"source": source, "options": {"files": sys.argv[1:]}}
            run = tutelage.train(CONFIG, data=data, out=folder)
            assert run.stopped == "return"
