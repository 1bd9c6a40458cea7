"""From a prior and labels to the posterior, and from the posterior to predictions."""
