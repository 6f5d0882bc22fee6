"""The collection that takes what a law prints. The runtime writes it out and empties it after each execution.

Only appends with `keep` use it. Records past its capacity are dropped, and its count goes on.

One `print` makes one record, or several if it needs the room. Taken together, their `words` are the number of those
records, the bytes of a template in JSON, the template, and then the integers that it names; `reals` has its floats.
The template lists strings and fields: `["format", text, value]` is `text.format(*value)`, and `["%", text, value]` is
`text % value`. A value is one of:

| Value | Is |
| --- | --- |
| `["number", dtype]`, `["python", dtype]` | The next integer, float or two floats, as NumPy's scalar or as Python's |
| `["array", dtype, shape]` | An array of the next ones |
| `["constant", literal]`, `["object", str, repr]` | Something static |
| `["tuple", values]`, `["list", values]`, `["record", values, name, members]` | Several values |
| `["union", values]` | The value at the position that the next integer gives |
"""

import numpy as np

PRINTED = "(printed)"
"""Its name, which nothing else may have."""
PRINTED_RECORD = np.dtype([("words", np.int64, (24,)), ("reals", np.float64, (8,))])
