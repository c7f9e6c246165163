"""Reaching models: the transport in the kernel, and the host process with its backends."""
