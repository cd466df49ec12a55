"""What is put off while scikit-learn is imported comes when it is needed."""

import subprocess
import sys

SCRIPT = """
import sys
import separatrix as sx
from separatrix.cli import startup
startup.import_scikit_learn()
sx.LogisticRegression
assert not {"pandas", "scipy.stats"} & sys.modules.keys()
assert not any(isinstance(module, startup._StandIn) for module in sys.modules.values())

import numpy, scipy
assert type(numpy.testing) is type(sys)
assert scipy.stats.mode([1, 2, 2]).mode == 2

import pandas
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
frame = pandas.DataFrame({"x": [1.0, None, 3.0, 4.0]})
pipeline = make_pipeline(SimpleImputer(strategy="most_frequent"), sx.LogisticRegression())
assert list(pipeline.fit(frame, [0, 0, 1, 1]).predict(frame)) == [0, 0, 1, 1]
assert startup._StandIn("pandas").DataFrame is pandas.DataFrame
"""


def test_a_fresh_process_loses_nothing():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
