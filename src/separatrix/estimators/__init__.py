"""scikit-learn estimators: labels, weights and validation around a solver."""
