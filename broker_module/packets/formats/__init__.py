"""A module for each format of file, which serves packets and results alike.

Each has `writer(file, schema)`, a context manager that gives a `Write`; `batches(path, schema)`,
which streams the rows for `conforming` to complete; and `column_names(path)`.
"""

from typing import Callable

import pyarrow as pa

Write = Callable[[pa.RecordBatch], object]
