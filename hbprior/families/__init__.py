"""How a label follows from a score: one module for each kind of outcome."""
