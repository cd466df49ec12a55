import io
import os
import signal
import subprocess
import sys

import pytest
from svm_checks import blobs, noisy_rings

import separatrix as sx
from separatrix import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown_by(fit, stream, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    fit()
    return stream.getvalue()


@pytest.mark.parametrize(
    ("model", "data", "detail"),
    [
        (sx.SVC(), noisy_rings(2000), "aiming for 1e-03"),
        (sx.SVC(), blobs(900, 3), "of 3 pairs, gap"),
        (sx.SVC(), blobs(300, 3), "pairs of small classes"),
        (sx.LogisticRegression(), blobs(2000, 2), "gap"),
    ],
)
def test_a_terminal_sees_the_gap_and_a_pipe_sees_nothing(model, data, detail, monkeypatch):
    assert detail in shown_by(lambda: model.fit(*data), Terminal(), monkeypatch)
    assert shown_by(lambda: model.fit(*data), io.StringIO(), monkeypatch) == ""


ENDLESS_FIT = """
import numpy as np, separatrix as sx
from separatrix.solvers import smo
rng, improve = np.random.default_rng(0), smo.improve
X, y = rng.normal(size=(400_000, 8)), rng.integers(0, {classes}, 400_000)
def announce(*arguments):
    print("started", flush=True)
    return improve(*arguments)
smo.improve = announce
try:
    sx.SVC(C=1000).fit(X, y)
except KeyboardInterrupt:
    print("then fitted:", sx.SVC().fit(X[:2000], y[:2000]).converged_)
"""


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
@pytest.mark.parametrize("classes", [2, 3])
def test_an_interrupt_ends_a_fit_of_hours_and_the_next_fit_works(classes):
    command = [sys.executable, "-c", ENDLESS_FIT.format(classes=classes)]

    def restore_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Background jobs start with them ignored.

    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=restore_interrupts
    ) as child:
        try:
            for _ in range(5):
                child.stdout.readline()
            child.send_signal(signal.SIGINT)
            output, _ = child.communicate(timeout=120)
        finally:
            child.kill()
    assert "then fitted: True" in output
