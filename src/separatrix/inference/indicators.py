"""Columns of zeros and ones: which they are, and the mean probability if all rows had one level.

Setting a group's columns to the same values in every row is the same as giving them no slope and
adding a constant to the scores. So no row is changed, and many levels share a pass over the data.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from separatrix.inference.likelihood import probabilities, score_shift
from separatrix.inference.sample import Sample, against_first
from separatrix.linalg import pool
from separatrix.linalg.arrays import Bools, Floats, Ints

_SCORES_PER_PASS = 128
_GLIMPSE = 50


def groups(sample: Sample, terms: Iterable[Ints]) -> list[Ints]:
    """A term's indicators are one group if no row has two of them, and otherwise one each."""
    basis, design = sample.basis, sample.design

    def values(rows: Ints, columns: Ints) -> Floats:
        standard = design.columns.take(rows).take_columns(columns).to_dense()
        return standard * basis.scale[columns] + basis.center[columns]

    def are_binary(found: Floats, columns: Ints) -> Bools:
        distance = np.minimum(np.abs(found), np.abs(found - 1)).max(axis=0)
        return distance < 1e-9 * np.minimum(basis.scale[columns], 1)

    glimpse = values(np.arange(min(len(design), _GLIMPSE)), basis.kept)
    suspects = basis.kept[are_binary(glimpse, basis.kept)]
    if not len(suspects):
        return []
    members = [own for term in terms if len(own := np.flatnonzero(np.isin(suspects, term)))]
    membership = np.zeros((len(suspects), len(members)))
    for place, own in enumerate(members):
        membership[own, place] = 1

    def check(rows: Ints) -> tuple[Bools, Floats]:
        found = values(rows, suspects)
        return are_binary(found, suspects), (membership.T @ found.T).max(axis=1)

    binary, most = zip(*pool.run(check, design.pieces(len(suspects))), strict=True)
    is_binary, result = np.all(binary, axis=0), []
    for own, at_once in zip(members, np.max(most, axis=0), strict=True):
        columns = suspects[own[is_binary[own]]]
        result += [columns] if len(columns) and at_once < 1.5 else list(columns[:, None])
    return result


def level_means(sample: Sample, groups: Sequence[Ints]) -> list[Floats]:
    """For each group, `marginal.mean_probability` with none of its columns 1, and then each."""
    basis, settings = sample.basis, []
    for group in groups:
        # Each row holds the standard values that a level gives the group, and NaN elsewhere.
        levels = np.full((1 + len(group), basis.size), np.nan)
        ones = np.eye(1 + len(group), len(group), -1)
        places = np.searchsorted(basis.positions, group + 1)
        levels[:, places] = (ones - basis.center[group]) / basis.scale[group]
        settings.append(levels)
    if not groups:
        return []
    every = np.vstack(settings)
    size = 1 if sample.separated else _SCORES_PER_PASS // sample.likelihood.equations
    means = np.vstack([_means(sample, every[a:b]) for a, b in pool.spans(len(every), size)])
    return np.split(means, np.cumsum(list(map(len, settings)))[:-1])


def _means(sample: Sample, settings: Floats) -> Floats:
    """An effect for each row of `settings`."""
    count, equations = len(settings), sample.likelihood.equations
    slopes, constants = _with_settings(sample.estimate.reshape(equations, -1), settings)
    shift = _limit_shift(sample, settings) if sample.separated else sample.likelihood.shift
    effects = np.zeros((count, 1 + equations, 1 + len(sample.estimate)))

    def of_class(k: int) -> None:
        sums = {}

        def respond(rows: slice, scores: Floats) -> Floats:
            scores = scores.reshape(count, equations, -1)
            scores += constants
            chance = probabilities(scores, None if shift is None else shift[:, rows])
            own = chance[:, k] * sample.share[rows]
            chance[:, k] -= 1
            chance *= -own[:, None]  # Now ∂pₖ/∂score, for each equation's score.
            sums[rows.start] = np.column_stack([own.sum(axis=1), chance.sum(axis=2)])
            return chance.reshape(count * equations, -1)

        gradient = sample.design.sweep(slopes.reshape(count * equations, -1), respond)
        total = np.sum([sums[start] for start in sorted(sums)], axis=0)
        if_set = total[:, 1:, None] * settings[:, None]
        gradient = np.where(np.isnan(if_set), gradient.reshape(if_set.shape), if_set)
        effects[:, 1 + k] = np.column_stack([total[:, 0], gradient.reshape(count, -1)])

    for k in range(equations):
        of_class(k)
    effects[:, 0] = -effects.sum(axis=1)
    effects[:, 0, 0] += 1
    return effects


def _with_settings(parameters: Floats, settings: Floats) -> tuple[Floats, Floats]:
    """For each setting and equation, the other columns' slopes and the set columns' constant."""
    constants = np.nan_to_num(settings) @ parameters.T
    return parameters * np.isnan(settings)[:, None], constants[..., None]


def _limit_shift(sample: Sample, setting: Floats) -> Floats | None:
    """A row that leaves a separated level is no longer predicted for certain."""
    fitted = sample.estimator
    direction = against_first(np.column_stack([fitted.direction_intercept_, fitted.direction_]))
    standard = sample.basis.parameters(direction[:, 1:], direction[:, 0])
    slopes, constants = _with_settings(standard, setting)
    leads = np.vstack([np.zeros(len(sample.rows)), (sample.design.scores(slopes) + constants)[0]])
    is_behind = leads < leads.max(axis=0) - fitted._tie()
    return score_shift(sample.likelihood.loss.offset, -1.0 * is_behind)
