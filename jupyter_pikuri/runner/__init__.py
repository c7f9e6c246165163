"""The `pikuri` command, and running notebooks with nobody watching."""
