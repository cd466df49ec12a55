"""Fits, choices, evaluations and comparisons, as a terminal, a notebook or JSON shows them."""
