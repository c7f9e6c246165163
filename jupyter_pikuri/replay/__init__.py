"""The record of a notebook's turns, and checking it against the present."""
