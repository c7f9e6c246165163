"""Conversations, and the store in which they outlast the kernel."""
