"""The parts of every model, and prediction. Only NumPy, SciPy and pandas are imported here."""
