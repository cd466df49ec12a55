"""The products that solvers need from a matrix or a kernel, once per storage kind."""
