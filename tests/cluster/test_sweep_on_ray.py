from pathlib import Path

from isolation import inside


def test_sweeps_on_real_ray(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # Compiling is all that they cost.
    inside(Path(__file__).with_name("inside_sweeps.py"), tmp_path)
