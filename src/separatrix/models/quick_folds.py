"""Cross-validation of a plain logistic fit, for the folds that need no fit of their own.

Without a penalty, scaling and reference levels change no prediction. So unless fills or orthogonal
polynomials are learned from the rows, every fold can share the model's own matrix.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from separatrix.errors import DataError
from separatrix.inference import fold_fits
from separatrix.inference.gathering import gather
from separatrix.linalg import pool
from separatrix.models import folding, scoring, training
from separatrix.selection.folds import Cut
from separatrix.selection.predictions import Predictions
from separatrix.tables.dataset import Dataset

if TYPE_CHECKING:
    from separatrix.models.model import Model


def held_out(model: "Model", rows: Dataset, cuts: Sequence[Cut]) -> dict[int, Predictions]:
    """By the fold's number. There are none unless `rows` are those that the model was fitted to."""
    if not (_is_plain(model) and _look_alike(model, rows) and _are_complements(cuts, len(rows.y))):
        return {}
    fitted, design = model.estimator, rows.encode(model.encoding)
    if design.notes.noted.any():
        return {}
    given = map(
        training.row_arguments(rows, design).get, ("y", "sample_weight", "offset", "trials")
    )
    outs = [np.sort(out) for _, out in cuts]
    with pool.threads(fitted.n_jobs):
        try:
            sample = gather(training.numbered(fitted, model.response), design.X, *given)
        except DataError:  # These are other rows.
            return {}
        if sample.delicate or sample.root.shape[1] < len(sample.estimate):
            return {}
        by_fold = fold_fits.held_out_scores(sample, outs)

    found = {}
    for fold, (out, each) in enumerate(zip(outs, by_fold, strict=True)):
        if each is not None:
            entries, observed, weight = folding.outcomes(rows.y, rows.trials, rows.weight, out)
            scores = each[1] if len(each) == 2 else each.T
            scores = scores if rows.trials is None else scores[np.searchsorted(out, entries)]
            predicted = scoring.classify(fitted, scores, None)[0]
            found[fold] = Predictions(observed, predicted, scores, True, weight, entries)
    return found


def _is_plain(model: "Model") -> bool:
    fitted = model.estimator
    if model.kind != "logistic" or fitted.penalised or fitted.firth or model.tuning:
        return False
    is_regular = fitted.converged_ and not (fitted.direction_.any() or fitted.aliased_.any())
    learns = model.account.filled or any(coding.centres for coding in model.encoding.codings)
    is_narrow = fitted.coef_.size <= fold_fits.MOST_PARAMETERS
    return is_regular and is_narrow and not learns and fitted.class_weight is None


def _look_alike(model: "Model", rows: Dataset) -> bool:
    """Whether these could be the model's own rows."""
    ours, theirs = ([c.kind for c in each.columns] for each in (model.encoding, rows.recipe))
    return ours == theirs and len(rows.y) == model.account.n_used and not rows.account.filled


def _are_complements(cuts: Sequence[Cut], n_rows: int) -> bool:
    """Whether each fold is fitted to all the rows outside it, and no row is held out twice."""
    if np.bincount(np.concatenate([out for _, out in cuts])).max() > 1:
        return False
    for kept, out in cuts:
        is_seen = np.zeros(n_rows, bool)
        is_seen[kept] = is_seen[out] = True
        if len(kept) + len(out) != n_rows or not is_seen.all():
            return False
    return True
