"""Draws docs/pictures/improving.png, from runs of `benchmarks/improving.py cheetah --keep DIR`.

python benchmarks/draw_improving.py DIR/cheetah-0 DIR/cheetah-1 DIR/cheetah-2
"""

import sys
from pathlib import Path

import tutelage
from tutelage.config.combining import read_config
from tutelage.config.settings import CONFIG
from tutelage.reporting.learning import save_returns
from tutelage.reporting.runs import read_groups

runs = list(map(Path, sys.argv[1:]))
shown = tutelage.read(*read_config(runs[0] / CONFIG)["data"]["sources"]).returns.mean()
picture = Path(__file__).parents[1] / "docs" / "pictures" / "improving.png"
save_returns(read_groups(runs), {"Demonstrations": shown}, picture)
