"""What a law may ask for. Each limit is far above real use, and keeps a refusal quick."""

RANK = 8
ITEMS = 2**40
"""Items of a space, and the size of any static offset."""
TABLE_ROWS = 2**31 - 1
"""Records of a collection, and items on either side of a stored or inverted relation: tables hold 32-bit indices."""
DEGREE = 2**20
COMPONENTS = 2**12
"""Scalars in one element of a field."""
LOCAL_ARRAY = 2**22
"""Scalars in the arrays that one stage writes: each thread has its own."""
TRIPS = 2**31
"""The largest bound on the rounds of a loop, or on the writes of an item."""
UNBOUNDED = 2**63 - 1
"""Stands for no such bound."""
BRIEF = 2**16
"""Rounds within which a loop without a bound must be proved to end, for nothing to watch it."""
NESTING = 64
"""Depth of regions, records and derived relations."""
OPS = 500_000
TEXT = 2**28
"""Characters of IR text."""
UNROLL = 2**12
"""Rounds of a loop that must be unrolled, because its body needs a static counter."""
CALLS = 32
"""Depth of calls of helpers inside a stage."""
LENGTH = 2**16
"""Entries of a tuple, a list or an array inside a stage."""
TABLE = 2**20
"""Entries of a NumPy array that a stage captures."""
DECOMPOSED = 32
"""Rows and columns of a matrix that `np.linalg` decomposes. Its code grows with the number of entries."""
TRACE_STEPS = 1_000_000
"""Expressions and ops that building one stage may visit."""
PRINTS = 10_000
"""Lines that one execution keeps. It counts the others."""
WORKSPACE = 2**42
"""Bytes."""
