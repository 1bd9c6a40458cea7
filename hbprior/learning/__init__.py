"""The ways to learn a prior."""
