"""The page of one run or several.

The page of runs has these sections, as far as they apply:

- **The summary** has the final and the best success rate and return, the verdict against the run's
  start, a clone's held-out accuracy and loss, the steps and the time. Without any of those results
  it shows the training loss, and says so. It warns of a verdict that is not `better`, a value that
  was not finite, and a discriminator that has won.
- **Success rate** and **Return** are drawn against time, and against environment steps or, offline,
  updates. The demonstrations' mean return is a line. Without evaluations, the curves are those of
  training.
- A run of `--algo model` has its verdict and the sections of [a plant's model](#a-plants-model).
- **What the network sees** has demonstrated frames, at the size that the policy learned from.
- [**Motion**](#motion) compares a policy's predicted chunks with the demonstrations.
- **Policy** has a clip of the last checkpoint, unless you pass `--no-clip` or the environment is a
  Unity game. It also sets the policy's actions beside the demonstrated ones, first on held-out
  episodes and then on training steps. A caption says if nothing was held out, or if the data is not
  known to be the run's own.
- **Discriminator**, **Losses** and **Other metrics** draw the rest of the log. What was logged
  before the first environment step has charts of its own.
- **Settings** lists those that differ between the runs, and then the others.

A missing run, or one of a newer format, is an error. Anything else that cannot be shown is left
out, with a note on the page and in the terminal.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tutelage.core.errors import TutelageError
from tutelage.core.words import some_of
from tutelage.data.checks.comparable import ODD_EPISODES, why_incomparable
from tutelage.data.checks.survey import Survey
from tutelage.data.dataset import Dataset, in_order
from tutelage.data.process.stretch import is_process
from tutelage.judge.motion import has_motion
from tutelage.judge.plant.verdict import Contender, judge
from tutelage.judge.seen import held_out_of
from tutelage.nets.trained import Trained
from tutelage.plant import storing
from tutelage.plant.model import is_model
from tutelage.reporting import actions, chunks, clips, frames, learning, markup, of_models, summary
from tutelage.reporting.charts import MAX_PENS, Easel, Pen
from tutelage.reporting.markup import Content, Html
from tutelage.reporting.masking import Mask
from tutelage.reporting.run_inputs import RunInputs
from tutelage.reporting.runs import Group, read_groups

MAX_POLICIES = 4
"""The groups whose first run is filmed, and compared with its demonstrations."""

NOT_COMPARED = "Its actions are not compared."


class Comparison(NamedTuple):
    """A policy, and the demonstrations that its actions are compared with."""

    group: Group
    trained: Trained
    dataset: Dataset
    """With its columns in the policy's order."""
    normalized: bool
    held_out: list[int] | None


class RunsPage:
    def __init__(self, paths: Sequence[Path], inputs: RunInputs) -> None:
        self._all, self._inputs, self._easel = read_groups(paths), inputs, Easel()
        self.groups = self._all[:MAX_PENS]
        self._runs = [run for group in self._all for run in group.runs]
        self._about: dict[str, list[str]] = defaultdict(list)
        """For each note, the runs that it is about."""
        for run in self._runs:
            for note in run.notes:
                self._about[note].append(run.name)
        self._general: list[str] = []
        self._data: dict[int, Dataset] = {}
        for group in self.groups:
            with self._or_note(group, "The demonstrations are left out."):
                if (dataset := inputs.demonstrations(group.runs[0])) is not None:
                    self._data[group.number] = dataset
        self._incomparable = dict(self._find_incomparable())
        """By a group's number, why its demonstrations' return says nothing about its own."""

    @property
    def notes(self) -> list[str]:
        named = [
            self._named(", ".join(dict.fromkeys(names)), note)
            for note, names in self._about.items()
        ]
        return named + self._general

    @property
    def levels(self) -> dict[str, float]:
        """The mean return of each set of demonstrations that can stand beside a policy's."""
        owners: dict[float, list[str]] = defaultdict(list)
        for number, dataset in self._data.items():
            comparable = number not in self._incomparable and not is_process(dataset)
            if (returns := dataset.returns) is not None and comparable:
                owners[float(returns.mean())].append(self.groups[number].name)
        return {
            "Demonstrations" + f" of {', '.join(names)}" * (len(owners) > 1): level
            for level, names in owners.items()
        }

    def html(self, clip: bool) -> Html:
        known = [(run.written, run.config, run.path, run.path.resolve()) for run in self._runs]
        with Mask(known, self._inputs.given).applied():
            return self._html(clip)

    def _html(self, clip: bool) -> Html:
        groups, easel, levels = self.groups, self._easel, self.levels
        policies: list[tuple[Group, Trained]] = []
        for group in groups[:MAX_POLICIES]:
            if clip or group.number in self._data or is_model(group.runs[0].path):
                with self._or_note(group, "The policy is not shown."):
                    policies.append((group, self._inputs.policy(group.runs[0])))
        if groups[MAX_POLICIES:]:
            self._general.append(f"Only the first {MAX_POLICIES} policies are shown acting.")
        if self._all[MAX_PENS:]:
            self._general.append(f"Only the first {MAX_PENS} of {len(self._all)} are drawn.")
        successes = learning.successes(easel, groups)
        returns = learning.returns(easel, groups, levels, self._not_compared())
        if returns is None and not is_model(groups[0].runs[0].path):
            self._general.append("No return was logged. Train with --env to see one.")
        verdicts = [self._verdict(group, trained) for group, trained in policies]
        comparisons = list(self._comparisons(policies))
        sections = [
            successes,
            returns,
            self._plant(),
            self._frames(policies),
            self._motion(comparisons),
            self._policies(policies, comparisons, clip),
            learning.metrics(easel, groups, self._general),
            summary.settings(groups),
        ]
        warnings = [self._named(r.name, text) for r in self._runs for text in summary.warnings(r)]
        if len({group.settings.get("env.id") for group in self._all} - {"null"}) > 1:
            warnings.append("These runs differ in their environment, so their returns may too.")
        title, subtitle = groups[0].name, summary.describe(groups[0])
        if groups[1:]:
            names = [group.name for group in self._all]
            title = " · ".join(names) if len(names) <= 3 else some_of(names)
            subtitle = f"A comparison of {len(self._runs)} runs"
        return markup.page(
            title,
            subtitle,
            summary.overview(self._all, levels),
            verdicts,
            markup.callout("warning", "Warnings", warnings),
            markup.callout("note", "Notes", self.notes),
            sections,
        )

    def _find_incomparable(self) -> Iterator[tuple[int, str]]:
        """An environment is made, for its time limit, only if it has a success flag. In such tasks
        people stop once the task is done."""
        limits: dict[str, int | None] = {}
        for number, dataset in self._data.items():
            group = self.groups[number]
            if dataset.returns is None or group.runs[0].section("env").get("id") is None:
                continue
            if learning.success_metric([group]) is None:
                if reason := why_incomparable(dataset, None):
                    yield number, reason
                continue
            if (env := repr(group.runs[0].section("env"))) not in limits:
                with self._or_note(group, "The environment's time limit is not known."):
                    limits[env] = self._inputs.time_limit(group.runs[0])
            cut = sum(not episode.terminated for episode in dataset)
            if reason := why_incomparable(dataset, limits.get(env)):
                yield number, reason
            elif env not in limits and cut > ODD_EPISODES * len(dataset):
                yield number, "they were cut off at a length that may not be the environment's"

    def _verdict(self, group: Group, trained: Trained) -> Content:
        """The one that a run of `--algo model` ends with. It is not stored, but its policy draws
        no noise, so any seed gives it again."""
        run, how = group.runs[0], group.runs[0].section("estimate")
        if is_model(run.path) and how.get("model") is not False:
            with self._or_note(group, "Its verdict is not shown."):
                found = judge(storing.load(run.path), Contender(trained), None, 0, None)
                title = self._named(run.name, f"Verdict: {found.verdict}")
                return markup.callout("note", title, found.lines)
        return None

    def _plant(self) -> Content:
        """The model that the first run has learned in."""
        if is_model(path := self.groups[0].runs[0].path):
            with self._or_note(self.groups[0], "Its plant's model is not shown."):
                return of_models.sections(self._easel, storing.load(path))
        return None

    def _frames(self, policies: Sequence[tuple[Group, Trained]]) -> Content:
        for group, trained in policies:
            if group.number in self._data and trained.blueprint.observations.has_images:
                return markup.section(
                    "What the network sees",
                    f"Demonstrated frames, at the size that {group.name} learned from.",
                    frames.samples(Survey(self._data[group.number])),
                )
        return None

    def _not_compared(self) -> list[str]:
        names: dict[str, list[str]] = defaultdict(list)
        for number, reason in self._incomparable.items():
            names[reason].append(self.groups[number].name)
        return [
            "The demonstrations' return is not shown"
            + f" for {', '.join(some)}" * (len(some) < len(self.groups))
            + f", since {reason}."
            for reason, some in names.items()
        ]

    def _policies(
        self, policies: Sequence[tuple[Group, Trained]], compared: Sequence[Comparison], clip: bool
    ) -> Content:
        films, answers = self._clips(policies) if clip else [], self._answers(compared)
        lead = "At the last checkpoint."
        if answers:
            lead += " Actions are compared at demonstrated steps, held-out ones if there are any."
        beside = films if len(policies) == len(answers) == 1 else None
        return markup.section(
            "Policies" if policies[1:] else "Policy",
            lead,
            None if beside else markup.grid(films),
            [actions.comparison(self._easel, *each, beside) for each in answers],
        )

    def _motion(self, comparisons: Sequence[Comparison]) -> Content:
        """Where there is a simulator, only held-out episodes add to what its evaluations say."""
        followed = []
        for group, trained, dataset, normalized, held in comparisons:
            run = group.runs[0]
            if has_motion(trained.blueprint.form) and (held or not run.section("env").get("id")):
                with self._or_note(group, NOT_COMPARED):
                    found = chunks.follow(trained, dataset, normalized, held)
                    followed.append((Pen.numbered(group.number), run.name, found))
        return chunks.section(self._easel, followed, named=len(self._runs) > 1)

    def _comparisons(self, policies: Sequence[tuple[Group, Trained]]) -> Iterator[Comparison]:
        for group, trained in policies:
            dataset, run = self._data.get(group.number), group.runs[0]
            if dataset is None or dataset.action_space is None:
                continue
            with self._or_note(group, NOT_COMPARED):
                normalized = (self._inputs.units(run) or dataset.action_units) == "normalized"
                held = held_out_of(run.path, dataset)
                ordered = in_order(dataset, dict(trained.blueprint.columns), "the policy")
                yield Comparison(group, trained, ordered, normalized, held)

    def _clips(self, policies: Sequence[tuple[Group, Trained]]) -> list[Html]:
        figures = []
        for group, trained in policies:
            with self._or_note(group, "There is no clip."):
                if (env := self._inputs.env(group.runs[0])) is not None:
                    figures.append(clips.clip(f"{group.runs[0].name}, acting", trained, env))
        return figures

    def _answers(
        self, comparisons: Sequence[Comparison]
    ) -> list[tuple[list[actions.PolicyAnswers], Sequence[str] | None]]:
        """The policies that were asked about the same steps, and the names of the choices."""
        alike: dict[object, list[actions.PolicyAnswers]] = defaultdict(list)
        labels = {}
        for group, trained, dataset, normalized, held in comparisons:
            with self._or_note(group, NOT_COMPARED):
                answers = actions.ask_held_out(trained, dataset, normalized, held)
                shown = tuple((column.name, column.values.tobytes()) for column in answers.shown)
                key = id(self._data[group.number]), shown
                alike[key].append((Pen.numbered(group.number), group.runs[0].name, answers))
                labels[key] = dataset.action_labels
        return [(alike[key], names) for key, names in labels.items()]

    def _named(self, name: str, text: str) -> str:
        return f"{name}: {text}" if self._runs[1:] else text

    @contextmanager
    def _or_note(self, group: Group, consequence: str) -> Iterator[None]:
        try:
            yield
        except TutelageError as error:
            self._about[f"{consequence} {error}"].append(group.name)
