"""How much dicast takes on. Past a limit it refuses before allocating; docs/input.md lists them."""

FILE_BYTES = 2_000_000_000
"""Of one file, and of all that one archive holds."""
SMALL_UNPACKED_BYTES, MOST_COMPRESSION = 200_000_000, 300
"""Past the first, data may be at most the second times its packed size. Tables reach about 50."""
FILES = 1_000_000
ROWS = 100_000_000
WORKBOOK_CELLS = 50_000_000
"""In the rectangle around a sheet's filled cells, all of which the workbook library allocates."""
NESTING = 100
NAME_LENGTH = 1_000
"""Characters in the name of a class, a tag or a rater, which the output repeats in many rows."""
CHAINS, SWEEPS = 10_000, 100_000_000
CLASSES = 10_000
GROUP_MEASURES = 50_000
"""Groups x classes, or groups with scores. Each has some hundreds of draws."""
SCORE_SIZE = 1e30
"""The largest size of a score, so that it fits single precision."""
LABEL_ENTRIES = 500_000_000
"""Items x classes. A fit holds a few arrays of this size."""
