"""Named arrays as stored records, cut into pieces that each fit a Kafka record."""

import io
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Arrays
from trailcast.state.rows import MAX_VALUE_BYTES, Row

_CODEC = "lz4"
_PIECE_BYTES = MAX_VALUE_BYTES - 1


def to_rows(name: bytes, arrays: Arrays, stored_keys: Iterable[bytes]) -> list[Row]:
    """Return the rows that store these arrays under a name, and that delete any pieces left from a larger version.

    The arrays become a compressed NumPy archive, cut into pieces. Each piece's first byte is the number of pieces.
    """
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    with pa.CompressedOutputStream(packed := pa.BufferOutputStream(), _CODEC) as stream:
        stream.write(file.getbuffer())
    data = packed.getvalue().to_pybytes()
    pieces = [data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES)]
    rows = {b"%s/%d" % (name, index): bytes([len(pieces)]) + piece for index, piece in enumerate(pieces)}
    return [*rows.items(), *((key, None) for key in stored_keys if key.startswith(name + b"/") and key not in rows)]


def from_rows(name: bytes, rows: Mapping[bytes, bytes]) -> Arrays | None:
    if (first := rows.get(name + b"/0")) is None:
        return None
    data = b"".join(rows[b"%s/%d" % (name, index)][1:] for index in range(first[0]))
    with np.load(io.BytesIO(pa.input_stream(pa.py_buffer(data), _CODEC).read()), allow_pickle=False) as archive:
        return dict(archive)


def is_last_piece(key: bytes, value: bytes) -> bool:
    return int(key.rpartition(b"/")[2]) == value[0] - 1


def as_section(name: str, arrays: Arrays) -> Arrays:
    """Prefix the arrays' names, so that they can share a blob with others."""
    return {f"{name}/{key}": array for key, array in arrays.items()}


def section_of(arrays: Arrays, name: str) -> Arrays:
    return {key.removeprefix(f"{name}/"): array for key, array in arrays.items() if key.startswith(f"{name}/")}
