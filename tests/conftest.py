from hypothesis import HealthCheck, settings

# Seeded and quick. The first example may wait for compilation, so there is no deadline.
settings.register_profile(
    "separatrix",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("separatrix")
