"""The kinds of array that compiled code passes around, and views of them."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Key: TypeAlias = Any
"""A stable 64-bit hash of a name, as an int64. 0 stands for "none"."""
Keys: TypeAlias = NDArray[np.int64]
Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float32]
Flags: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]
Records: TypeAlias = NDArray[Any]
"""An array with a structured dtype."""
Record: TypeAlias = Any
"""One element of such an array. Compiled code reads its fields as attributes."""
Arrays: TypeAlias = dict[str, NDArray[Any]]
"""Named arrays: the form in which a model is saved, and sent to other workers."""


def words_of(records: Records) -> Ints:
    """The records as rows of 8-byte words, so that one compiled function can copy or clear any dtype."""
    return records[:, None].view(np.int64)


def by_name(rows: Floats, names: Iterable[str]) -> Records:
    """A view of an array as one record, with a named field for each of its rows."""
    return rows.reshape(-1).view([(name, rows.dtype, rows.shape[1:]) for name in names])


def copy_matching(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Copy the fields that both have, by name, and of each as much as fits. The rest of the target stays as it is.

    >>> target = np.zeros(1, [("new", "i8"), ("kept", "i8", 3)])
    >>> copy_matching(np.array([([1, 2], 9)], [("kept", "i4", 2), ("gone", "i4")]), target)
    >>> int(target["new"][0]), target["kept"][0].tolist()
    (0, [1, 2, 0])
    """
    if target.dtype.names:
        for name in set(target.dtype.names).intersection(source.dtype.names or ()):
            copy_matching(source[name], target[name])
    else:
        common: Any = (*(slice(min(sizes)) for sizes in zip(source.shape, target.shape, strict=True)), ...)
        target[common] = source[common]
