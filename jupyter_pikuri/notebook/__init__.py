"""The agent's view of a notebook: its variables, its errors, and running code in it."""
