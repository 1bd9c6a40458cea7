"""`hbprior label`: the loop, its answers on disk, references, the terminal and the page."""
