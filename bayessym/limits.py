"""The stated limits. Each is a count, never a time, so that a file has the same outcome on every machine."""

# Reading a model.
FILE_BYTES = 50_000_000  # one model file, or one data file
TOKENS = 300_000  # names, numbers and signs in a model file; a list of plain numbers is one
NESTING = 100  # brackets and operators inside one another
EXPRESSION_PARTS = 200_000  # one expression, with its definitions put in
EXPONENT = 100_000  # the e in 1e…
NUMBER_DIGITS = 120_000  # the numerator or the denominator of a number that is written out
MAGNITUDE = 1_000_000  # the decimal exponent of a constant, and the degree of a power
ARGUMENT = 10**15  # an angle, the argument of a factorial or its like, an end of a range
LIST_LENGTH = 2_000_000  # entries of one list
ENTRIES = 5_000_000  # entries that a model builds in all, with 100 digits of a long number counted as one
PARTS = 100_000  # rows of a matrix, cells of a table, values in a distribution's lists, answers to one question
VARIABLES = 20_000  # random variables, with the elements of chains and of vectors whose size is given
VARIED = 1000  # values that one `for` of a question runs through

# Solving it.
DIGITS = 1000  # significant digits asked for
TABLE_ENTRIES = 1_000_000  # the largest table that summing out finite variables may build
DIMENSIONS = 4  # integrals nested inside one another, after the exact rules
FEW_DIGIT_VARIABLES = 8  # variables of one integral that is summed in doubles
FEW_DIGIT_WORK = 300_000_000_000  # arithmetic operations for it
WORK = 2_000_000_000  # arithmetic operations for one quadrature, at about 30 digits
PRECISION_BITS = 200_000  # working precision of a single evaluation
EXACT_CHARACTERS = 10_000  # an exact form longer than this is not printed
DRAWN_VALUES = 50_000_000  # independent draws, times the values in each
