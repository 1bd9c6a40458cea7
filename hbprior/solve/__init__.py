"""The jitted MAP objective, Newton and Laplace, for one task or a batch."""
