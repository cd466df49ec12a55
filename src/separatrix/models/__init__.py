"""A formula, an encoding and an estimator as one object, which scores tables and can be saved."""
