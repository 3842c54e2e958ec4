"""The sizes past which a formula or design is refused; docs/formulas.md lists them."""

MAX_CHARACTERS = 200_000
MAX_TERMS = 5_000
MAX_NESTING = 30
MAX_OPERATORS = 150
MAX_FACTORS_IN_TERM = 8
# Their 36 sds and correlations are about as many hyperparameters as can be integrated out.
MAX_CORRELATED = 8
MAX_EFFECTS = 50
MAX_CURVES = 50
MAX_LEVELS = 1_000_000
MAX_PLAIN_LEVELS = 100_000
MAX_CONTRAST_LEVELS = 1_000
# Beside the widest term.
MAX_COLUMNS = 10_000
MAX_EXOG_COLUMNS = 1_000_000
MAX_BASIS_COLUMNS = 1_000
MAX_BASIS_VALUES = 500_000_000
