"""What the boundary plots in one, two and three dimensions have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from separatrix.estimators.hyperplane import Hyperplane
from separatrix.linalg.arrays import Floats
from separatrix.plots import canvas
from separatrix.plots.boundaries.points import Points
from separatrix.plots.canvas import DASHED, INK, Entry
from separatrix.plots.field import Rule, span
from separatrix.plots.view import Feature, View

#: Candidates avoid the first two colours, which are the classes'.
CANDIDATE_COLORS = tuple(canvas.PALETTE[k] for k in (2, 4, 6, 5, 3))
BOUNDARY = {"color": INK, "linewidth": 1.6}
MARGIN = {"color": INK, "linewidth": 0.9, "linestyle": DASHED}


@dataclass
class Scene:
    view: View
    #: None where there is no fit, only candidates.
    rule: Rule | None
    features: Sequence[Feature]
    held: Mapping[str, float]
    points: Points
    #: The new points' values of each feature, or nothing.
    new: Sequence[Floats]
    candidates: Mapping[str, Hyperplane]
    resolution: int
    #: Drawing adds to these.
    notes: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)

    def limits(self, axis: int) -> tuple[float, float]:
        return span([self.features[axis].values[self.view.among], *self.new[axis : axis + 1]])

    def found_boundary(self) -> None:
        rule, at = self.rule, ""
        if rule and len(self.view.classes) == 2 and (rule.is_probability or rule.threshold):
            at = f" ({'p' if rule.is_probability else 'score'} = {rule.threshold:.3g})"
        self.entries.append((canvas.line(**BOUNDARY), f"boundary{at}"))

    def found_margin(self) -> None:
        self.entries.append((canvas.line(**MARGIN), "margin"))

    def found_one_class(self, code: int) -> None:
        name = canvas.short(canvas.class_name(self.view.classes[code]))
        if not np.any(getattr(self.view.estimator, "coef_", 1)):
            self.notes.append("Every coefficient is zero.")
        self.notes.append(f"There is no boundary here: the fit predicts {name} throughout.")

    def measured_candidates(self) -> list[tuple[Hyperplane, float, str]]:
        """Each candidate with its margin and colour. They are entered in the legend."""
        found = []
        for place, (name, plane) in enumerate(self.candidates.items()):
            margin = plane.margin(self.view.rows.X, self.view.codes)
            color = CANDIDATE_COLORS[place % len(CANDIDATE_COLORS)]
            verdict = f"margin {canvas.brief(margin)}" if margin >= 0 else "does not separate"
            self.entries.append((canvas.line(color), f"{canvas.short(name, 24)}: {verdict}"))
            found.append((plane, margin, color))
        return found
