"""How much an experiment may spend by default. It stands alone, so that `--help` loads nothing else to show it."""

DEFAULT_MAX_CALLS = 400
