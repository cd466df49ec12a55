"""Jobs that start from files: our commands, and a peer's script in this process or a new one."""

import compileall
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import separatrix
from benchmarks.data import Data
from benchmarks.workload import Contender


def python(*arguments: Any) -> str:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise ChildProcessError(done.stderr[-300:])
    return done.stdout


def command(*arguments: str, answer: Callable[[Any], Any] | None = None) -> Contender:
    """Run ``separatrix``, filling names in braces from `Data.X`. `answer` reads its JSON."""

    def compile_source(data: Data) -> Data:
        # Installing does this for the peers, but not for an editable checkout.
        compileall.compile_dir(Path(separatrix.__file__).parent, quiet=2)
        return data

    def job(data: Data, tol: float | None) -> Any:
        filled = [each.format_map(data.X) for each in arguments]
        output = python("-m", "separatrix", *filled, *["--json"] * bool(answer))
        return answer and answer(json.loads(output))

    return Contender("separatrix", job, compile_source)


def script(name: str, text: str, *, new_process: bool, **settings: Any) -> Contender:
    """Run `text`, which sees `tol` and the names in `Data.X`, and may set `answer`."""

    def job(data: Data, tol: float | None) -> Any:
        names = data.X | {"tol": tol, "answer": None}
        if new_process:
            program = f"import json; globals().update({names!r})\n{text}\nprint(json.dumps(answer))"
            return json.loads(python("-c", program))
        exec(text, names)
        return names["answer"]

    return Contender(name, job, **settings)
