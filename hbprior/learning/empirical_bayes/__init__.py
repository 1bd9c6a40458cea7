"""A mixture of Gaussians by marginal likelihood, with a guard against negative transfer."""
