"""Run the manual's examples, and keep the figures that they save as docs/images/*.png."""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib import pyplot
from PIL import Image
from scipy.spatial import KDTree

DOCS = Path(__file__).resolve().parent


def with_palette(image: Image.Image) -> Image.Image:
    """256 colours make a much smaller file. The commonest, which fill areas, stay exact."""
    image = image.convert("RGB")
    pixels = np.asarray(image).reshape(-1, 3)
    colors, places, counts = np.unique(pixels, axis=0, return_inverse=True, return_counts=True)
    spread = np.reshape(image.quantize(176, Image.Quantize.MAXCOVERAGE).getpalette(), (-1, 3))
    palette = np.vstack([colors[np.argsort(-counts)[:80]], spread[:176]]).astype(np.uint8)
    nearest = KDTree(palette).query(colors)[1].astype(np.uint8)
    result = Image.frombytes("P", image.size, nearest[places].tobytes())
    result.putpalette(palette.tobytes())
    return result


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
            with_palette(Image.open(name)).save(DOCS / "images" / name, optimize=True)
            print(f"docs/images/{name}")


if __name__ == "__main__":
    matplotlib.use("Agg")
    matplotlib.rcParams["savefig.dpi"] = 120
    for path in sys.argv[1:] or sorted(DOCS.glob("*.md")):
        make(Path(path))
