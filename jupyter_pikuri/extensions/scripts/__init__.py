"""Tasks that a second model scripts, run in the sandbox pool."""
