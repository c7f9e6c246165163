"""Running other programs: contained where that is possible, and never left behind."""
