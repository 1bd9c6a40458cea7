"""Tasks, their encodings as numbers, and the simulator."""
