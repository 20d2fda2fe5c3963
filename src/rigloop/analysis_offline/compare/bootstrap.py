"""The hierarchical bootstrap (Saravanan, Berman & Sober 2020): animals, then cells within them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rigloop.analysis_offline.results import Floats, Results, some
from rigloop.core.errors import BadInput

DRAWS = 10_000
FEWEST_ANIMALS = 3
ENOUGH_ANIMALS = 20
"""From about here the bootstrap keeps near its nominal rate, even if the animals differ."""
TAIL = 0.025
_CELLS_AT_ONCE = 2**16  # stays in the processor's cache


def hierarchical_bootstrap(
    animals: Sequence[ArrayLike], rng: np.random.Generator, draws: int = DRAWS
) -> Floats:
    """The mean over cells in each draw. `animals` holds each one's cells; NaN is left out.

    An animal that is drawn gives as many cells as it has.
    """
    arrays = [np.asarray(cells, dtype=np.float64) for cells in animals]
    known = [kept for cells in arrays if len(kept := cells[np.isfinite(cells)])]
    if len(known) < FEWEST_ANIMALS:
        raise BadInput(
            f"The hierarchical bootstrap needs {FEWEST_ANIMALS} animals, and there are "
            f"{len(known)}. Add animals."
        )
    picks = rng.integers(len(known), size=(draws, len(known)))
    totals = np.empty(picks.shape)
    for animal, cells in enumerate(known):
        sums = np.empty((picks == animal).sum())
        for block in np.array_split(sums, 1 + len(sums) * len(cells) // _CELLS_AT_ONCE):
            drawn = rng.integers(len(cells), size=(len(block), len(cells)))
            cells.take(drawn, mode="wrap").sum(axis=1, out=block)
        totals[picks == animal] = sums
    return np.asarray(totals.sum(axis=1) / np.array(list(map(len, known)))[picks].sum(axis=1))


def p_boot(draws: Floats, others: ArrayLike = (0.0,)) -> float:
    """The chance that one of `draws` is above one of `others`, or above 0. Ties count half."""
    ordered = np.sort(others)
    below = np.searchsorted(ordered, draws, "left") + np.searchsorted(ordered, draws, "right")
    return float(below.mean() / (2 * len(ordered)))


def across_animals(results: Results, rng: np.random.Generator) -> None:
    """Adds the table `bootstrap`: each change of the cells, in each group and between two."""
    cells = results.tables["cells"]
    paired = [
        str(name).removesuffix("_baseline") for name in cells.filter(regex="(?<!roi)_baseline$")
    ]
    changes = {name: cells[f"{name}_treatment"] - cells[f"{name}_baseline"] for name in paired}
    changes["similarity"] = cells["similarity_halved"] - cells["similarity_same_day"]
    changes["reshaping"] = cells["reshaping"]
    animals = cells.groupby("group")["subject"].nunique()
    for group, count in animals[animals < FEWEST_ANIMALS].items():
        results.notes.append(
            f"No hierarchical bootstrap of the {group} group: it needs {FEWEST_ANIMALS} animals, "
            f"and there {'is' if count == 1 else 'are'} {count}."
        )
    rows = [row for name, values in changes.items() for row in _tests(name, values, cells, rng)]
    if not rows:
        return
    table = results.tables["bootstrap"] = pd.DataFrame(rows)
    if len(doubted := table[table["significant"] & (table["p_animals"] > 2 * TAIL)]):
        names = some(doubted["measure"] + " (" + doubted["group"] + ")")
        results.notes.insert(
            0,
            f"Significant by the bootstrap, but not by a t test of the animals' means: {names}.",
        )
    if (fewest := int(table["animals"].min())) < ENOUGH_ANIMALS:
        results.notes.insert(
            0,
            f"{fewest} animals in a group are too few for the bootstrap to keep to 5 % false "
            f"positives: if they differ from one another, expect up to "
            f"{100 * false_positive_rate(fewest):.0f} %. Trust a change only if p_animals agrees.",
        )


def false_positive_rate(animals: int) -> float:
    """At its worst, where animals differ far more than cells.

    The draws then spread as a normal with the animals' biased variance, where a t is needed.
    """
    from scipy.special import ndtri, stdtr

    return float(2 * stdtr(animals - 1, ndtri(TAIL) * np.sqrt(1 - 1 / animals)))


def _tests(
    measure: str, values: "pd.Series[float]", cells: pd.DataFrame, rng: np.random.Generator
) -> Iterator[dict[str, object]]:
    from scipy.stats import ttest_1samp, ttest_ind

    draws, means = {}, {}
    for group, known in values.dropna().groupby(cells["group"], sort=False):
        each = [own.to_numpy() for _, own in known.groupby(cells["subject"])]
        if len(each) >= FEWEST_ANIMALS:
            draws[group], means[group] = hierarchical_bootstrap(each, rng), list(map(np.mean, each))
            whose = {"measure": measure, "group": group, "animals": len(each), "cells": len(known)}
            yield whose | _judged(draws[group]) | {"p_animals": ttest_1samp(means[group], 0).pvalue}
    if len(draws) == 2:
        whose = {"measure": measure, "group": " minus ".join(map(str, draws))}
        p = ttest_ind(*means.values(), equal_var=False).pvalue
        yield whose | _judged(*draws.values()) | {"p_animals": p}


def _judged(draws: Floats, others: ArrayLike = (0.0,)) -> dict[str, object]:
    low, middle, high = np.quantile(draws - np.asarray(others), [TAIL, 0.5, 1 - TAIL])
    p = p_boot(draws, others)
    significant = not TAIL < p < 1 - TAIL
    return {"change": middle, "low": low, "high": high, "p_boot": p, "significant": significant}
