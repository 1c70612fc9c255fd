"""Kinds of outside knowledge about a loss."""
