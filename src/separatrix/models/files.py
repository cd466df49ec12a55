"""Models into files and back. Loading runs no code from the file, and checks all that it reads."""

import os
import zipfile
import zlib
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from separatrix.errors import DataError
from separatrix.inference.summaries import Summary
from separatrix.models import archive, training
from separatrix.models.model import Model
from separatrix.models.record import Record
from separatrix.tables import writing
from separatrix.tables.encoding import Encoding
from separatrix.tables.options import Reading
from separatrix.tables.response import Response

FORMAT = "separatrix-model"
VERSION = 1
_ESTIMATOR_MODULES = {"LogisticRegression": "logistic", "SVC": "svc", "BudgetSVC": "budget_svc"}
_DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError),
    *(EOFError, OSError, SyntaxError, zipfile.BadZipFile, zlib.error, msgspec.MsgspecError),
)


def save(model: Model, path: Path) -> None:
    arrays: dict[str, np.ndarray] = {}
    estimator = model.estimator
    # The classes are the response's, and the threads and the device are this machine's.
    state = {name: value for name, value in estimator._state().items() if name != "classes_"}
    parameters = estimator.get_params() | {"n_jobs": None, "device": None}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": type(estimator).__name__,
        "parameters": archive.pack("parameters", parameters, arrays),
        "state": archive.pack("state", state, arrays),
        "response": model.response,
        "encoding": model.encoding,
        "record": model.record,
        "summary": None,
    }
    if model.kind == "logistic":
        values, named = model.summary().to_state()
        document["summary"] = {"values": values, "arrays": archive.pack("summary", named, arrays)}
    with writing.atomically(path) as file:
        archive.write(file, document, arrays)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file that `Model.save` or ``separatrix fit -o`` wrote.

    Raises
    ------
    DataError
        If the file is absent, damaged, of another kind, or from a newer Separatrix.
    """
    path = Path(path).expanduser()
    try:
        file = path.open("rb")
    except OSError as error:
        raise DataError(f"Cannot read the model file {str(path)!r}: {error.strerror}.") from None
    foreign = f"{path.name} is not a Separatrix model file. Make one with 'separatrix fit -o'."
    with file:
        if file.read(2) != b"PK":
            raise _Refusal(foreign)
        try:
            with zipfile.ZipFile(file) as zipped:
                if archive.MANIFEST not in zipped.namelist():
                    raise _Refusal(foreign)
                document = archive.read_document(zipped, path.stat().st_size)
                if not isinstance(document, dict) or document.get("format") != FORMAT:
                    raise _Refusal(foreign)
                if document["version"] > VERSION:
                    raise _Refusal(
                        f"{path.name} has format version {document['version']}, which is newer "
                        f"than this Separatrix reads ({VERSION}). Upgrade Separatrix."
                    )
                return _restore(document, zipped)
        except _Refusal:
            raise
        except _DAMAGE as error:
            cause = "it is truncated or corrupt" if isinstance(error, zipfile.BadZipFile) else error
            cause = f"it lacks {error}" if isinstance(error, KeyError) else cause
            raise DataError(
                f"The model file {path.name} is damaged: {str(cause)[:300].rstrip('.')}. "
                "Copy it again, or fit the model again."
            ) from None


class _Refusal(DataError):
    """A file that may be sound, but is not one that this version reads."""


def _restore(document: dict[str, Any], zipped: zipfile.ZipFile) -> Model:
    response = msgspec.convert(document["response"], Response)
    encoding = msgspec.convert(document["encoding"], Encoding)
    record = msgspec.convert(document["record"], Record)
    encoding.check()
    Reading(letter_case=record.settings.letter_case)
    if response.kind == "number":
        list(map(float, response.classes))

    name = document["estimator"]
    kind = getattr(import_module(f"separatrix.estimators.{_ESTIMATOR_MODULES[name]}"), name)
    state = archive.unpack("state", document["state"], zipped)
    state["classes_"] = training.estimator_labels(response)
    estimator = kind._restore(archive.unpack("parameters", document["parameters"], zipped), state)
    k = len(response.classes)
    if estimator.n_features_in_ != encoding.width:
        raise ValueError("the estimator and the encoding have different numbers of columns")
    if np.shape(record.confusion) != (k, k) or len(set(response.classes)) != k:
        raise ValueError("the classes and the confusion table disagree")

    summary = None
    if name == "LogisticRegression":
        saved = document["summary"]
        summary = Summary.from_state(
            saved["values"], archive.unpack("summary", saved["arrays"], zipped)
        )
    elif encoding.formula.offsets or estimator.decision_function_shape != "ovr":
        raise ValueError("the SVM has settings that no formula model has")
    model = Model(estimator, encoding, response, record, summary)
    repr(model)  # Reads every part, so that damage shows now.
    return model
