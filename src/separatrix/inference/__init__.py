"""Errors, intervals, tests and diagnostics for a fitted logistic regression."""
