"""The latent Gaussian model: terms, blocks of random effects, and the prior over them all."""
