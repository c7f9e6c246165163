"""A turn's events as blocks, and those as HTML or text. Every frontend shows these."""
