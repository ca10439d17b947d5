"""A formula for a log that has a column of rewards but no formula, found a term at a time."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool

from tutelage.data.process.formula import Formula
from tutelage.data.process.log import Log

MAX_TERMS, MAX_ROWS, MAX_PAIRS = 16, 10_000, 12

WORTHWHILE = 1e-4
"""The share of the rewards' variance that a further term must explain."""


def with_fitted_formula(log: Log, affected: Bool[np.ndarray, " signals"]) -> tuple[Log, float]:
    """With the share of the rewards' variance that it explains."""
    rows, names = log.rows, log.names
    titles = [name.replace("`", "'").strip() for name in (*names.signals, *names.actions)]
    if len(set(titles)) < len(titles) or not all(titles):
        titles = [f"column_{number}" for number in range(len(titles))]
    values, steps = np.hstack(rows[:2]), np.flatnonzero((rows.left > 0) & (rows.age > 0))
    steps = steps[:: 1 + len(steps) // MAX_ROWS]
    before, now, following = (
        dict(zip(titles, values[steps + n].T, strict=True)) for n in (-1, 0, 1)
    )
    terms = list(_terms(values[steps], [f"`{title}`" for title in titles], affected))
    columns = [Formula(term, "A term")(now, following) for term in terms]
    for title in titles[len(affected) :]:  # A move is usually penalised in the step that makes it.
        for term in (f"abs(next(`{title}`) - `{title}`)", f"(next(`{title}`) - `{title}`) ** 2"):
            terms.append(term)
            columns.append(Formula(term, "A term")(before, now))

    rewards, table = rows.rewards[steps], np.column_stack(columns)
    chosen, share = _selected(table, rewards)
    weights = np.linalg.lstsq(np.column_stack([table[:, chosen], np.ones(len(steps))]), rewards)[0]
    parts = [f"{w:+.6g} * {terms[term]}" for w, term in zip(weights, chosen, strict=False)]
    text = " ".join([*parts, f"{weights[-1]:+.6g}"]).removeprefix("+")
    places = tuple((name, titles.index(name)) for name in Formula(text, "The reward").columns)
    fitted = dataclasses.replace(names, formula=text, places=places)
    return dataclasses.replace(log, names=fitted), share


def _terms(
    values: np.ndarray, titles: list[str], affected: Bool[np.ndarray, " signals"]
) -> Iterator[str]:
    """Distances from a level or from another signal, and the actions at a price."""
    signals, spread = range(len(affected)), values.std(axis=0)
    pairs = [(a, b) for a, b in itertools.permutations(signals, 2) if affected[a]]
    pairs.sort(
        key=lambda p: np.mean(np.abs(values[:, p[0]] - values[:, p[1]])) / (spread[p[0]] or 1)
    )
    quantities = [(titles[n], values[:, n], n in signals) for n in range(len(titles))]
    quantities += [
        (f"({titles[a]} - {titles[b]})", values[:, a] - values[:, b], True)
        for a, b in pairs[:MAX_PAIRS]
    ]
    for text, column, has_next in quantities:
        step = 10 ** np.floor(np.log10(column.std() or 1)) / 2
        rounded = step * np.round(np.quantile(column, np.linspace(0.02, 0.98, 13)) / step)
        for each in (text, f"next({text})")[: 1 + has_next]:
            yield from (each, f"{each} ** 2", f"abs({each})")
            yield from (f"abs({each} {-level:+.6g})" for level in np.unique(rounded))
    for action, signal in itertools.product(titles[len(affected) :], titles[: len(affected)]):
        yield f"{action} * {signal}"


def _selected(table: np.ndarray, rewards: np.ndarray) -> tuple[list[int], float]:
    """Forward selection. A term that later ones have made idle is dropped again."""
    table, left = table - table.mean(axis=0), rewards - rewards.mean()
    table /= np.linalg.norm(table, axis=0) + 1e-12
    total, chosen, free = float(left @ left) + 1e-12, list[int](), table.copy()

    def unexplained(terms: list[int]) -> float:
        centred = rewards - rewards.mean()
        fitted = table[:, terms] @ np.linalg.lstsq(table[:, terms], centred)[0]
        return float(np.sum((centred - fitted) ** 2)) / total

    while len(chosen) < MAX_TERMS:
        gains = (left @ free) ** 2 / (np.sum(free**2, axis=0) + 1e-9)
        if gains.max() < WORTHWHILE * total:
            break
        chosen.append(int(gains.argmax()))
        direction = free[:, chosen[-1]] / np.linalg.norm(free[:, chosen[-1]])
        left = left - direction * (direction @ left)
        free -= np.outer(direction, direction @ free)
    for term in chosen.copy():
        others = [other for other in chosen if other != term]
        chosen = others if unexplained(others) - unexplained(chosen) < WORTHWHILE else chosen
    return chosen, 1 - unexplained(chosen)
