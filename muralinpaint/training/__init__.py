"""Recipes, samples and the training loop."""
