"""Errors, intervals, tests and diagnostics for a fitted logistic regression.

Start at `analysis`. It has `gathering` make a `sample`, on which every other module works, in the
standard coordinates of `design`.
"""
