"""One module for each kind of outcome."""
