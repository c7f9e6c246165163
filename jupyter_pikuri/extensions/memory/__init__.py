"""What an agent knows beyond its conversation."""
