import numpy as np
import pytest
from numpy.testing import assert_array_equal

from separatrix import DataError
from separatrix.estimators.validation import encode_labels

WORDS = np.array(["yes", "no", "maybe", "".join("no")], object)


def drawn(values):
    return np.asarray(values)[np.random.default_rng(0).integers(len(values), size=20_000)]


def with_one(labels, label):
    labels[7] = label
    return labels


@pytest.mark.parametrize(
    "labels",
    [
        drawn(WORDS),
        drawn(WORDS)[::-2],
        with_one(drawn(WORDS), "rare"),
        drawn([7, 0, 3]).astype(np.uint8),
        drawn([7, 0, 3]).astype(np.uint64),
        drawn([7, -1, 3]),
        drawn([10**12, 0, 3]),
    ],
)
def test_labels_are_coded_in_sorted_order(labels):
    classes, codes = encode_labels(labels, len(labels))
    assert classes.tolist() == sorted(set(labels.tolist()))
    assert classes.dtype == labels.dtype
    assert_array_equal(classes[codes], labels)


def test_one_missing_label_among_many_is_named():
    with pytest.raises(DataError, match="None in row 7"):
        encode_labels(with_one(drawn(WORDS), None), 20_000)
