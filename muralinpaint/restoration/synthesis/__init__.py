"""Exemplar synthesis: rebuilds the interior of a hole from patches of intact paint."""
