"""Speed against the fastest peer at the same accuracy. Run ``python -m benchmarks --help``."""
