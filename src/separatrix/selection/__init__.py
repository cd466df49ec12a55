"""Choosing and judging models: cross-validation along paths of C, metrics and thresholds.

`paths` walks one fold's costs; `search` and `grids` choose among candidates; `predictions` holds
what a model said of labelled rows; and `metrics`, `ranking` and `thresholds` judge that.
"""
