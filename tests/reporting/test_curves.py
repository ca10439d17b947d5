import json

import numpy as np
import pytest

from tutelage.reporting import log as log_module
from tutelage.reporting.curves import Band, Curve, curve_of, over_seeds, thin, thin_band
from tutelage.reporting.log import Log


def line(n, **metrics):
    return json.dumps({"seconds": n / 10, "updates": n, "env_steps": 0} | metrics)


def read(path, text):
    (path / "log").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Log(path / "log")


def test_thinning_keeps_the_ends_and_every_lone_spike():
    x = np.arange(1e6)
    y = np.random.default_rng(0).uniform(size=len(x))
    y[[1234, 500_001, 999_000]] = 50, -7, 9
    thinned = thin(Curve(x, y), 300)
    assert len(thinned.x) <= 602
    assert {0, 1234, 500_001, 999_000, 999_999} <= set(thinned.x)
    assert (thinned.y == y[thinned.x.astype(int)]).all()
    band = thin_band(Band(x, y - 1, y + 1), 300)
    assert (len(band.x), band.low.min(), band.high.max()) == (301, -8, 51)


def test_seeds_are_averaged_where_all_have_been():
    curves = [
        Curve(np.array([0.0, 10]), np.array([0.0, 2])),
        Curve(np.array([0.0, 5, 10]), np.array([0.0, 2, 2])),
        Curve(np.array([0.0, 20]), np.array([0.0, 12])),
    ]
    mean, band = over_seeds(curves, interval=True)
    assert mean.x.tolist() == [0, 5, 10]
    # At 5 they stand at 1, 2 and 3, and Student's t for two degrees is 4.303.
    assert (mean.y[1], band.high[1]) == pytest.approx((2, 2 + 4.303 / 3**0.5), abs=1e-3)
    _, band = over_seeds(curves, interval=False)
    assert (band.low[1], band.high[1]) == (1, 3)
    assert over_seeds([curves[0], Curve(np.array([11.0]), np.ones(1))], interval=True) is None


def test_lines_are_put_in_order_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(log_module, "BLOCK_BYTES", 100)
    lines = [line(1, a=1), line(3, a=3, b=0), line(2, a=2), line(4, b=None, a=4)]
    log = read(tmp_path, "\ufeff" + "\r\n".join(lines))
    assert np.array(curve_of(log, "a", "updates")).tolist() == [[1, 2, 3, 4]] * 2
    assert np.array(curve_of(log, "a", "env_steps")).tolist() == [[0], [4]]
    assert (log.notes, log.not_finite) == ([], {"b": 1})


@pytest.mark.parametrize(
    "damage",
    [
        b"\xff\0",
        b"[1]",
        b"{}",
        b'{"a": 1}',
        b"[" * 3_000_000,
        line(-1).encode(),
        line(2, a="x").encode(),
    ],
    ids=range(7),
)
def test_a_damaged_line_costs_only_itself(damage, tmp_path):
    log = read(tmp_path, b"\n".join([line(1, a=1).encode(), damage, line(3, a=3).encode(), b'{"s']))
    assert curve_of(log, "a", "updates").y.tolist() == [1, 3]
    assert "half-written" in log.notes[0]
    assert "1 damaged line " in log.notes[1]


def test_endless_new_metrics_are_cut_off(tmp_path):
    log = read(tmp_path, "\n".join(line(n, **{f"m{n}": 1}) for n in range(500)))
    assert len(log.columns) == 200
    assert "first 200 metrics" in log.notes[0]
