"""Gaussians over weights, and logistic regression under them."""
