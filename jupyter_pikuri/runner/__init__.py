"""The `pikuri` command."""
