"""Metrics, protocols and trials."""
