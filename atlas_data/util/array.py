"""An array with its axes, unit and description."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Array:
    """An array that carries its own description, so that any HDF5 reader can interpret it."""

    data: NDArray[Any]
    axes: tuple[str, ...]
    unit: str
    description: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", np.asarray(self.data))
        if self.data.ndim != len(self.axes):
            raise ValueError(f"axes {self.axes} do not fit an array of shape {self.data.shape}")
