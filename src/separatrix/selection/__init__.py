"""Choosing and judging models: cross-validation along paths of C, metrics and thresholds.

`paths` walks one fold's costs, and `search` and `grids` choose among candidates by one of the
`measures`. `predictions` holds what a model said of labelled rows, which `metrics` judges in full,
`paired` sets against another model's, and `thresholds` cuts.
"""
