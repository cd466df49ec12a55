"""Average marginal effects on the probability, with errors by the delta method."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from separatrix.formatting.table import Table
from separatrix.inference.covariance import Covariance
from separatrix.inference.design import Design
from separatrix.inference.likelihood import sensitivity, softmax
from separatrix.inference.sample import Sample
from separatrix.inference.wald import interval_headings, wald
from separatrix.linalg.arrays import Bools, Floats, Ints

# An effect is an array (classes, 1 + parameters): each class's value, then its gradient. Sums and
# differences of effects are effects.


def _sensitivities(probability: Floats, k: int) -> Floats:
    return np.array([sensitivity(probability, k, j) for j in range(1, len(probability))])


def mean_probability(design: Design, probability: Floats, share: Floats) -> Floats:
    """Each class's probability, averaged with weights `share`, as an effect."""
    others = np.array(
        [
            np.r_[
                probability[k] @ share, design.totals(_sensitivities(probability, k) * share).flat
            ]
            for k in range(1, len(probability))
        ]
    )
    reference = -others.sum(axis=0)
    reference[0] += share.sum()
    return np.vstack([reference, others])


def mean_slopes(sample: Sample) -> Floats:
    """The mean of ∂p/∂x as an effect for each parameter's column, in the data's units."""
    design, probability, share = sample.design, sample.probability, sample.share
    classes, size = len(probability), sample.basis.size
    parameters = sample.estimate.reshape(classes - 1, size)
    effects, own = np.zeros((size, classes, 1 + len(sample.estimate))), np.arange(size)
    for a in range(1, classes):
        of_a = _sensitivities(probability, a)
        for k in range(1, classes):
            # The slope is Σₐ θₐ·∂pₖ/∂scoreₐ, and both factors depend on θ.
            of_k = _sensitivities(probability, k)
            bend = of_k * ((k == a) - probability[a]) - probability[k] * of_a
            mean = of_k[a - 1] @ share
            effect = np.r_[mean, design.totals(bend * share).flat]
            effects[:, k] += np.outer(parameters[a - 1], effect)
            effects[own, k, 1 + (a - 1) * size + own] += mean
    effects[:, 0] = -effects.sum(axis=1)
    return effects / sample.basis.contrasts()[1][:, None, None]


def mean_probability_if(sample: Sample, chosen: Ints, values: Floats) -> Floats:
    """`mean_probability` if every row had these values in these unaliased, ascending columns."""
    basis = sample.basis
    places = np.searchsorted(basis.positions, chosen + 1)
    target = (values - basis.center[chosen]) / basis.scale[chosen]
    change = target - sample.design.columns.take_columns(chosen).to_dense()
    parameters = sample.estimate.reshape(-1, basis.size)
    scores = sample.scores + parameters[:, places] @ change.T
    probability = softmax(scores, sample.likelihood.shift)[0]
    effect = mean_probability(sample.design, probability, sample.share)
    moved = 1 + np.add.outer(np.arange(len(parameters)) * basis.size, places)
    for k in range(len(probability)):
        effect[k, moved] += (_sensitivities(probability, k) * sample.share) @ change
    return effect


def of_columns(sample: Sample, terms: Iterable[Ints]) -> tuple[list[str], list[Floats]]:
    """What change is measured for each column, and its effect."""
    basis, design, slopes = sample.basis, sample.design, mean_slopes(sample)
    count = len(basis.scale)
    changes, found = ["slope"] * count, [np.full(slopes.shape[1:], np.nan)] * count
    for column, slope in zip(basis.kept, slopes[int(basis.intercept) :], strict=True):
        found[column] = slope

    def values(columns: Any, rows: Design = design) -> Floats:
        standard = rows.columns.take_columns(columns).to_dense()
        return standard * basis.scale[columns] + basis.center[columns]

    def binary(columns: Ints, rows: Design = design) -> Bools:
        found = values(columns, rows)
        distance = np.minimum(np.abs(found), np.abs(found - 1)).max(axis=0)
        return distance < 1e-9 * np.minimum(basis.scale[columns], 1)

    suspects = basis.kept[binary(basis.kept, design.take(np.arange(min(len(design), 50))))]
    indicators = np.array([j for j in suspects if binary(np.array([j]))[0]], int)
    for term in terms:
        members = np.intersect1d(term, indicators)
        exclusive = len(members) > 1 and values(members).sum(axis=1).max() < 1.5
        for group in [members] if exclusive else members[:, None]:
            baseline = mean_probability_if(sample, group, np.zeros(len(group)))
            for column in group:
                changes[column] = "0 to 1"
                found[column] = mean_probability_if(sample, group, group == column) - baseline
    for column in np.flatnonzero(~np.isfinite(sample.coefficients[:, 1:]).all(axis=0)):
        found[column] = found[column] * np.nan
    return changes, found


def effects_table(
    labelled: Sequence[tuple[tuple[str, str], Floats]],
    covariance: Covariance,
    classes: Sequence[str],
    level: float,
) -> Table:
    """Each effect is labelled with its term and the change that it measures."""
    labels, effects = [label for label, _ in labelled], [effect for _, effect in labelled]
    binary = len(classes) == 2
    stacked = np.reshape(effects, (len(labels), len(classes), 1 + len(covariance.estimate)))
    flat = stacked[:, 1] if binary else stacked.reshape(-1, stacked.shape[2])
    repeats = 1 if binary else len(classes)
    columns: dict[str, Any] = {
        "term": [term for term, _ in labels for _ in range(repeats)],
        "change": [change for _, change in labels for _ in range(repeats)],
        **({} if binary else {"class": list(classes) * len(labels)}),
        **wald(flat[:, 0], covariance.spread(flat[:, 1:]), level),
    }
    subject = f"the probability of {classes[1]}" if binary else "each class's probability"
    return Table(f"Average marginal effects on {subject}", columns, interval_headings(level))
