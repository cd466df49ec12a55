"""One workload: time ours, then find or re-time the fastest peer set-up that is as accurate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from pkgutil import resolve_name
from typing import Any

from benchmarks import results, timing
from benchmarks.data import Data
from benchmarks.results import Record
from benchmarks.timing import Run, TooSlowError
from benchmarks.workload import Agreement, Contender, Objective, Setup, Workload

#: A set-up this close to the winner may be the faster next time, so it is timed again too.
CLOSE = 1.15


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

    def ranking(self, contender: Contender | None = None) -> list[tuple[Setup, Run]]:
        entries = [
            (setup, run)
            for setup, run in self.finished
            if self.accurate(run) and (contender is None or setup.contender is contender)
        ]
        return sorted(entries, key=lambda entry: entry[1].seconds)

    def fastest(self, contender: Contender | None = None) -> tuple[Setup, Run] | None:
        return next(iter(self.ranking(contender)), None)

    def time_ours(self, tol: float | None = None) -> Run:
        setup, limit = self.workload.ours.setups()[0], timing.UNTIMED_LIMIT
        repeat_under = inf if tol is None else 0
        [run] = timing.runs(self.workload, self.data, setup, [tol], None, limit, repeat_under)
        self.standard = self.workload.accuracy.standard(run.value, self.standard)
        return run

    def time_peer(self, setup: Setup, tolerances: Sequence[float | None], limit: float) -> None:
        leader = self.fastest()
        hopeful = 2 * leader[1].seconds + 0.005 if leader else inf
        try:
            for run in timing.runs(
                self.workload, self.data, setup, tolerances, self.standard, limit, hopeful
            ):
                self.standard = self.workload.accuracy.standard(run.value, self.standard)
                self.finished.append((setup, run))
                self.tried[setup.label] = f"{run.seconds:.3g} s, error {self.error(run):.1e}"
        except TooSlowError:
            self.tried[setup.label] = f"stopped after {limit:.3g} s"
        except Exception as failure:
            self.tried[setup.label] = f"failed: {type(failure).__name__}: {str(failure)[:120]}"

    def search(self, peers: Sequence[Contender], patience: float) -> None:
        """Time each set-up that has not been tried."""
        for peer in peers:
            for setup in (each for each in peer.setups() if each.label not in self.tried):
                tolerances = list(peer.tolerances)
                # A peer stops by one rule in all set-ups, so looser ones would fail again.
                if sibling := self.fastest(peer):
                    tolerances = tolerances[tolerances.index(sibling[1].tol) :]
                # The allowance is for noise, and for a first run being slower than its repeats.
                leader = self.fastest()
                limit = 1.25 * leader[1].seconds + 0.05 if leader else patience
                self.time_peer(setup, tolerances, limit)

    def time_reference(self, peer: Contender) -> None:
        """Start at the winner's tolerance, since a search from the loosest could take minutes."""
        setup, ladder, leader = peer.setups()[0], list(peer.tolerances), self.fastest()
        step = ladder.index(leader[1].tol) if leader and leader[1].tol in ladder else 0
        self.time_peer(setup, ladder[step:], timing.UNTIMED_LIMIT)
        # Errors grow with the square of the tolerance, which tells if a looser one has a chance.
        while step and (entry := self.fastest(peer)) and entry[1].tol == ladder[step]:
            step -= 1
            expected = self.error(entry[1]) * (ladder[step] / ladder[step + 1]) ** 2
            if expected > 1.5 * self.workload.accuracy.within:
                break
            self.time_peer(setup, [ladder[step]], timing.UNTIMED_LIMIT)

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
    """Return the workload's record. With an `earlier` one, losing set-ups are not timed again."""
    contest = Contest(workload, data, earlier.get("best_objective"))
    for name in workload.ours.imports:
        resolve_name(name)
    ours = contest.time_ours()
    if workload.tight and not earlier:
        contest.time_ours(workload.tight)

    patience = max(patience, 10 * ours.seconds)
    peers = [peer for peer in workload.peers if installed(peer)]
    setups = {setup.label: setup for peer in peers for setup in peer.setups()}
    leaders = [each for each in (earlier.get("peer"), earlier.get("runner_up")) if each]
    for leader in leaders:
        if setup := setups.get(leader["setup"]):
            contest.time_peer(setup, [leader["tol"]], max(patience, 3 * leader["seconds"]))
    if earlier and not earlier["failed"] and (contest.fastest() or not leaders):
        contest.tried = earlier["tried"] | contest.tried
    else:
        contest.tried.clear()
    contest.search([peer for peer in peers if peer.may_win], patience)

    known = dict(earlier["references"]) if earlier.get("hardware") == results.hardware() else {}
    for peer in (peer for peer in peers if peer.name == workload.reference):
        if references and peer.name not in known and not contest.fastest(peer):
            contest.time_reference(peer)
        if entry := contest.fastest(peer):
            known[peer.name] = contest.describe(*entry)

    ranking = [contest.describe(*entry) for entry in contest.ranking()]
    best = ranking[0] if ranking else None
    close = [each for each in ranking if each["seconds"] < CLOSE * ranking[0]["seconds"]]
    disputed = isinstance(workload.accuracy, Agreement) and bool(contest.finished) and not best
    return {
        "family": workload.family,
        "name": workload.name,
        "shape": getattr(data.X, "shape", None),
        "rivals": workload.rivals,
        "within": workload.accuracy.within,
        "failed": disputed or not contest.accurate(ours),
        "ours": contest.describe(workload.ours.setups()[0], ours),
        "floor": ours.floor,
        "peer": best,
        "runner_up": next((each for each in close if each["setup"] != best["setup"]), None),
        "ratio": best["seconds"] / ours.seconds if best else None,
        "references": known,
        "patience": earlier.get("patience", patience),
        "best_objective": contest.standard if isinstance(workload.accuracy, Objective) else None,
        "tried": contest.tried,
    }
