"""Arrow columns that pass through pandas untouched.

A pandas UDF must return pandas, which Spark turns back into Arrow. Real pandas columns would cost
a Python object for each list and string, and would round long integers beside a null. Fink's
pandas 1.3 is older than `pd.ArrowDtype`, so this is the small part of it that Spark needs.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray, ExtensionDtype


def arrow_frame(table: pa.Table) -> pd.DataFrame:
    """The table as a DataFrame that is good only for handing to Spark."""
    columns = (_Column(column.combine_chunks()) for column in table.columns)
    return pd.DataFrame(dict(zip(table.schema.names, columns)), copy=False)


class _Dtype(ExtensionDtype):
    name = "arrow"
    type = object

    @classmethod
    def construct_array_type(cls) -> Any:
        return _Column


class _Column(ExtensionArray):
    dtype = _Dtype()

    def __init__(self, values: pa.Array) -> None:
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        return self._values

    def __getitem__(self, item: Any) -> Any:
        found = self._values[item]
        return _Column(found) if isinstance(item, slice) else found.as_py()

    def map(self, *_: Any, **__: Any) -> _Column:
        """Spark 3.5 maps every list to a form that Arrow can read. These need none of that."""
        return self

    def isna(self) -> np.ndarray:
        return self._values.is_null().to_numpy(zero_copy_only=False)

    def copy(self) -> _Column:
        return _Column(self._values)
