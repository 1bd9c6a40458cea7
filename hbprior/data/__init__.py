"""Old tasks: gathering them, checking their labels, and simulating some."""
