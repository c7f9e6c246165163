"""The magics, and all that depends on the kind of shell or frontend."""
