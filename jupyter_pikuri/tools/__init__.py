"""Tools for the files, the shell and the web around a notebook."""
