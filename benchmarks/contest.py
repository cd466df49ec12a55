"""One workload: time ours, then find or re-time the fastest peer set-up that is as accurate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from benchmarks import timing
from benchmarks.data import Data
from benchmarks.timing import Run, TooSlowError
from benchmarks.workload import Agreement, Contender, Objective, Setup, Workload

Record = dict[str, Any]


@dataclass
class Contest:
    workload: Workload
    data: Data
    #: The best known objective, or our own answer where peers must agree with it.
    standard: Any = None
    finished: list[tuple[Setup, Run]] = field(default_factory=list)
    #: What became of each peer set-up.
    tried: dict[str, str] = field(default_factory=dict)

    def error(self, run: Run) -> float:
        return self.workload.accuracy.error(run.value, self.standard)

    def accurate(self, run: Run) -> bool:
        return self.error(run) <= self.workload.accuracy.within

    def fastest(self, contender: Contender | None = None) -> tuple[Setup, Run] | None:
        entries = [
            (setup, run)
            for setup, run in self.finished
            if self.accurate(run) and (contender is None or setup.contender is contender)
        ]
        return min(entries, key=lambda entry: entry[1].seconds, default=None)

    def time_ours(self, tol: float | None = None) -> Run:
        setup, limit = self.workload.ours.setups()[0], timing.UNTIMED_LIMIT
        [run] = timing.runs(self.workload, self.data, setup, [tol], None, limit, repeat=tol is None)
        self.standard = self.workload.accuracy.standard(run.value, self.standard)
        return run

    def time_peer(self, setup: Setup, tolerances: Sequence[float | None], limit: float) -> None:
        try:
            for run in timing.runs(
                self.workload, self.data, setup, tolerances, self.standard, limit
            ):
                self.standard = self.workload.accuracy.standard(run.value, self.standard)
                self.finished.append((setup, run))
                self.tried[setup.label] = f"{run.seconds:.3g} s, error {self.error(run):.1e}"
        except TooSlowError:
            self.tried[setup.label] = f"stopped after {limit:.3g} s"
        except Exception as failure:
            self.tried[setup.label] = f"failed: {type(failure).__name__}: {str(failure)[:120]}"

    def search(self, peers: Sequence[Contender], patience: float) -> None:
        for peer in peers:
            for setup in peer.setups():
                tolerances = list(peer.tolerances)
                # A peer stops by one rule in all set-ups, so looser ones would fail again.
                if sibling := self.fastest(peer):
                    tolerances = tolerances[tolerances.index(sibling[1].tol) :]
                # The allowance is for noise, and for a first run being slower than its repeats.
                leader = self.fastest()
                limit = 1.1 * leader[1].seconds + 0.05 if leader else patience
                self.time_peer(setup, tolerances, limit)

    def describe(self, setup: Setup, run: Run) -> Record:
        return {
            "setup": setup.label,
            "tol": run.tol,
            "seconds": run.seconds,
            "error": self.error(run),
            "megabytes": run.megabytes,
        }


def installed(contender: Contender) -> bool:
    try:
        for name in contender.imports:
            resolve_name(name)
    except ImportError:
        return False
    return True


def hold(
    workload: Workload, data: Data, earlier: Record, patience: float, references: bool
) -> Record:
    """Return the workload's record. With an `earlier` one, only its winning peer is timed."""
    contest = Contest(workload, data, earlier.get("best_objective"))
    for name in workload.ours.imports:
        resolve_name(name)
    ours = contest.time_ours()
    if workload.tight and not earlier:
        contest.time_ours(workload.tight)

    patience = max(patience, 10 * ours.seconds)
    winner = earlier.get("peer") or {}
    for setup in (setup for peer in workload.peers for setup in peer.setups()):
        if setup.label == winner.get("setup") and installed(setup.contender):
            contest.time_peer(setup, [winner["tol"]], max(patience, 3 * winner["seconds"]))
    if not earlier or earlier["failed"] or (winner and not contest.fastest()):
        rivals = [peer for peer in workload.peers if not peer.reference and installed(peer)]
        contest.search(rivals, patience)
    else:
        patience = earlier["patience"]

    known = earlier.get("references", {})
    for peer in workload.peers:
        if references and peer.reference and installed(peer):
            contest.time_peer(peer.setups()[0], peer.tolerances, timing.UNTIMED_LIMIT)
            if entry := contest.fastest(peer):
                known[peer.name] = entry[1].seconds / ours.seconds

    best = contest.fastest()
    disputed = isinstance(workload.accuracy, Agreement) and bool(contest.finished) and not best
    return {
        "family": workload.family,
        "name": workload.name,
        "shape": getattr(data.X, "shape", None),
        "rivals": workload.rivals,
        "within": workload.accuracy.within,
        "failed": disputed or not contest.accurate(ours),
        "ours": contest.describe(workload.ours.setups()[0], ours),
        "peer": contest.describe(*best) if best else None,
        "ratio": best[1].seconds / ours.seconds if best else None,
        "references": known,
        "patience": patience,
        "best_objective": contest.standard if isinstance(workload.accuracy, Objective) else None,
        "tried": earlier.get("tried", {}) | contest.tried,
    }
