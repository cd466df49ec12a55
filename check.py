"""Set up .venv and run every check: ruff, mypy, the layers and the tests.

Arguments go to pytest, as in ``python check.py -k textbook``.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
STEPS = [
    ["python", "-m", "pip", "install", "--quiet", "--editable", ".[test]"],
    ["ruff", "check", "."],
    ["ruff", "format", "--check", "."],
    ["mypy"],
    ["lint-imports"],
    ["pytest", "--quiet", "--numprocesses=auto", "--maxprocesses=4", *sys.argv[1:]],
]

if __name__ == "__main__":
    if not PROGRAMS.exists():
        venv.create(PROGRAMS.parent, with_pip=True)
    for program, *arguments in STEPS:
        print("$", program, *arguments, flush=True)
        if failure := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
            sys.exit(failure)
