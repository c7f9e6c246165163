"""The agent loop and its vocabulary. Imports no other part of the package."""
