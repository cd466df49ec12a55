"""Data and expected values that several test modules use."""

import json
from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).parent / "data"
EXAMPLES = Path(__file__).parents[1] / "examples"
TEXTBOOK = json.loads((DATA / "textbook.json").read_text())
HARD_INPUTS = {case["id"]: case for case in json.loads((DATA / "hard_inputs.json").read_text())}


def shared(relative):
    """A file in the data folder beside the checkout. The test is skipped where that is absent."""
    path = Path(__file__).parents[2] / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs shared/{relative}, which is not distributed with the source")
    return path


def textbook_table(name):
    return np.genfromtxt(EXAMPLES / name, delimiter=",", names=True, dtype=None)


def textbook_data(name):
    table = textbook_table(name)
    return np.column_stack([table["x_1"], table["x_2"]]).astype(float), table["class"]
