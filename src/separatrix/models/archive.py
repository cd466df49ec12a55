"""The container of a model file: a zip of one JSON document and .npy arrays, read with distrust."""

import dataclasses
import io
import json
import math
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from scipy import sparse

MANIFEST = "model.json"
MAX_MANIFEST_BYTES = 1 << 28
MAX_BYTES = 1 << 35
#: What is written is never compressed, so a file that swells this much was made to.
_MAX_SWELLING = 200


def write(file: BinaryIO, document: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    # A fixed date makes the same model the same bytes.
    with zipfile.ZipFile(file, "w") as archive:
        text = json.dumps(document, allow_nan=False, default=_fields)
        archive.writestr(zipfile.ZipInfo(MANIFEST), text)
        for name, array in arrays.items():
            with archive.open(
                zipfile.ZipInfo(name), "w", force_zip64=array.nbytes > 2**30
            ) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def read_document(archive: zipfile.ZipFile, file_bytes: int) -> Any:
    total = sum(member.file_size for member in archive.infolist())
    limit = min(MAX_BYTES, max(_MAX_SWELLING * file_bytes, 1 << 24))
    if total > limit or archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise ValueError(f"it is too large: it would unpack to {total:,} bytes")
    return json.loads(_member(archive, MANIFEST))


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    info = archive.getinfo(name)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed in an unknown way")
    with archive.open(info) as member:
        return member.read(info.file_size)


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """The header's claims are checked against the bytes present before anything is allocated."""
    content = _member(archive, name)
    header = io.BytesIO(content)
    if np.lib.format.read_magic(header) != (1, 0):
        raise ValueError(f"{name} is not a version 1.0 array")
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(header)
    if dtype.kind not in "bif" or math.prod(shape) * dtype.itemsize != len(content) - header.tell():
        raise ValueError(f"{name} is not the array of numbers that it claims to be")
    flat = np.frombuffer(content, dtype, offset=header.tell())
    return flat.reshape(shape, order="F" if is_fortran else "C").astype(
        dtype.newbyteorder("="), "C"
    )


def pack(folder: str, values: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Turn named values into JSON, moving the arrays among them into `arrays`."""
    packed: dict[str, Any] = {}
    for name, value in values.items():
        value = value.item() if isinstance(value, np.generic) else value
        if sparse.issparse(value):
            parts = {part: getattr(value, part) for part in ("data", "indices", "indptr")}
            value = {
                "csr": pack(f"{folder}/{name}", parts, arrays),
                "shape": list(map(int, value.shape)),
            }
        elif isinstance(value, np.ndarray):
            arrays[f"{folder}/{name}.npy"] = value
            value = {"array": f"{folder}/{name}.npy"}
        elif isinstance(value, Mapping):
            value = {"items": [[key, float(item)] for key, item in value.items()]}
        elif isinstance(value, float) and not math.isfinite(value):
            value = {"float": str(value)}
        packed[name] = value
    return packed


def unpack(folder: str, packed: Mapping[str, Any], archive: zipfile.ZipFile) -> dict[str, Any]:
    values = {}
    for name, value in packed.items():
        match value:
            case {"array": member} if member == f"{folder}/{name}.npy":
                value = _read_array(archive, member)
            case {"csr": stored, "shape": [int(n_rows), int(n_columns)]}:
                parts = unpack(f"{folder}/{name}", stored, archive)
                if (parts["indices"].dtype.kind, parts["indptr"].dtype.kind) != ("i", "i"):
                    raise ValueError(f"{name} has indices that are not whole numbers")
                triple = parts["data"], parts["indices"], parts["indptr"]
                value = sparse.csr_array(triple, shape=(n_rows, n_columns))
                value.check_format()
            case {"items": [*items]}:
                value = dict(items)
            case {"float": "inf" | "-inf" | "nan" as word}:
                value = float(word)
            case dict() | list():
                raise ValueError(f"{name} is of no known form")
        values[name] = value
    return values
