"""Tasks, their encodings as numbers, files, and the simulator."""
