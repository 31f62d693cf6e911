"""The stated limits. Each is a count, never a time, so that a file has the same outcome on every machine."""

DIGITS = 1000  # significant digits asked for
FILE_BYTES = 50_000_000  # one model file, or one data file
NESTING = 100  # brackets and operators inside one another, through definitions too
EXPONENT = 100_000  # the e in 1e…
NUMBER_BITS = 4_000_000  # a power or factorial that a model writes out
LIST_LENGTH = 2_000_000  # entries of one list
VARIABLES = 20_000  # unobserved random variables, elements of vectors included
TABLE_ENTRIES = 1_000_000  # the largest table that summing out finite variables may build
DIMENSIONS = 4  # integrals nested inside one another, after the exact rules
WORK = 2_000_000_000  # arithmetic operations for one quadrature, at about 30 digits
PRECISION_BITS = 200_000  # working precision of a single evaluation
EXACT_CHARACTERS = 10_000  # an exact form longer than this is not printed
