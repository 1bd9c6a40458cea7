"""Held-out tasks, baselines and learning curves."""
