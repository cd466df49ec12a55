"""Files and frames, through a formula, into the matrices that estimators take.

`sources` opens a `Table`; `recognition` decides what each column holds; `formula` expands the
terms; `dataset` puts these together for a fit; and `encoding` turns any rows into a matrix.
`streaming` does the work of `dataset` for a table that does not fit in memory.
"""
