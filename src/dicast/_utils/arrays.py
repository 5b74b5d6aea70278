"""Names for the array types that pass between layers, and a few operations on them."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Codes = NDArray[np.int32]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


def diagonal(matrices: Floats) -> Floats:
    """A writable view of the diagonal of each matrix in the last two axes."""
    return np.asarray(np.einsum("...ii->...i", matrices))


def offsets(codes: Codes, size: int) -> Integers:
    """Where each of `size` codes starts once `codes` is sorted, followed by its length."""
    start = np.zeros(size + 1, np.int64)
    np.cumsum(np.bincount(codes, minlength=size), out=start[1:])
    return start


def stable_order(codes: np.ndarray, size: int) -> Integers:
    """A stable `argsort` of `size` codes. NumPy sorts short integers in linear time."""
    return np.argsort(codes.astype(np.min_scalar_type(max(size - 1, 0))), kind="stable")
