"""Names for the kinds of array that the models pass around."""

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
