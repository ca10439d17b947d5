"""What a user has asked to train: a file or a mapping, with keywords and settings laid over it."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tutelage.config import games, mlagents
from tutelage.config.combining import combine, read_config, to_settings
from tutelage.config.settings import Settings
from tutelage.config.text import read_yaml
from tutelage.envs.unity.behaviors import Behavior
from tutelage.envs.unity.settings import is_game
from tutelage.store.trust import check_if_of_a_run
from tutelage.system.display import Display
from tutelage.system.files import as_path


class Request:
    """The file is one of ours, or a trainer file of ML-Agents."""

    def __init__(
        self,
        config: Any,
        keywords: Mapping[str, Any],
        settings: Mapping[str, Any] | None,
        trust: bool,
    ) -> None:
        settings = dict(settings or {})
        behavior = settings.pop("behavior", None)
        self._flags, self._own = combine(keywords, settings), config or {}
        self.inputs: list[Path] = []
        self.trainer_file: mlagents.TrainerFile | None = None
        if isinstance(config, str | os.PathLike):
            self.inputs, self._own = [path := as_path(config)], {}
            if mlagents.is_trainer_file(values := read_yaml(path)):
                self.trainer_file = mlagents.TrainerFile(values, path, self._flags)
            else:
                self._own = read_config(path)
        self._trust, env = trust, combine(self._own, self._flags).get("env", {})
        self.is_game = is_game(self.trainer_file.env_id if self.trainer_file else env.get("id"))
        if behavior is None and isinstance(env.get("game"), Mapping):
            behavior = env["game"].get("behavior")
        self.behavior = None if behavior is None else str(behavior)
        """The one that the user has chosen."""

    def settings(
        self,
        display: Display | None,
        behavior: str | None = None,
        trained: Collection[str] = (),
        game: Behavior | None = None,
    ) -> Settings:
        """For one behaviour among those `trained`. `display` is told what it does not get."""
        behavior, own = self.behavior if behavior is None else behavior, self._own
        chosen, notes = {} if behavior is None else {"behavior": behavior}, list[str]()
        if self.trainer_file is not None:
            own, notes = self.trainer_file.translate(behavior, game)
            chosen = chosen if self.is_game else {}
        values = combine(own, self._flags, chosen)
        for path in self.inputs:
            check_if_of_a_run(path, values, self._flags, self._trust)
        settings = to_settings(values)
        if self.is_game and behavior is not None:
            settings, stuck = games.for_behavior(settings, trained)
            notes = stuck + notes
        if display is not None:
            for note in notes:
                display.warn(note)
        return settings
