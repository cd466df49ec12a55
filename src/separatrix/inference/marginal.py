"""Average marginal effects on the probability, with errors by the delta method."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from separatrix.formatting.table import Table
from separatrix.inference import indicators
from separatrix.inference.covariance import Covariance
from separatrix.inference.design import Design
from separatrix.inference.likelihood import sensitivity
from separatrix.inference.sample import Sample
from separatrix.inference.wald import interval_headings, wald
from separatrix.linalg.arrays import Floats, Ints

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


def of_columns(sample: Sample, terms: Iterable[Ints]) -> tuple[list[str], list[Floats]]:
    """What change is measured for each column, and its effect."""
    basis, slopes = sample.basis, mean_slopes(sample)
    changes = ["slope"] * len(basis.scale)
    found = np.full((len(changes), *slopes.shape[1:]), np.nan)
    found[basis.kept] = slopes[int(basis.intercept) :]
    groups = indicators.groups(sample, terms)
    for group, means in zip(groups, indicators.level_means(sample, groups), strict=True):
        found[group] = means[1:] - means[0]
        for column in group:
            changes[column] = "0 to 1"
    found[~np.isfinite(sample.coefficients[:, 1:]).all(axis=0)] = np.nan
    return changes, list(found)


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
