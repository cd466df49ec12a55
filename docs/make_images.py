"""Run the manual's examples, and keep the figures that they save as docs/images/*.png."""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib
from matplotlib import pyplot
from PIL import Image

DOCS = Path(__file__).resolve().parent


def make(page: Path) -> None:
    text = page.read_text("utf-8")
    names = [n for n in re.findall(r"\]\(images/(.+?\.png)\)", text) if f'savefig("{n}"' in text]
    if not names:
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(DOCS.parent / "examples", "examples")
        namespace = {"__name__": "__main__"}
        for code in re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            with contextlib.redirect_stdout(io.StringIO()):
                exec(compile(code, page.name, "exec"), namespace)
        pyplot.close("all")
        for name in names:
            # A palette makes the file a third of the size.
            image = Image.open(name).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            image.save(DOCS / "images" / name, optimize=True)
            print(f"docs/images/{name}")


if __name__ == "__main__":
    matplotlib.use("Agg")
    matplotlib.rcParams["savefig.dpi"] = 120
    for path in sys.argv[1:] or sorted(DOCS.glob("*.md")):
        make(Path(path))
