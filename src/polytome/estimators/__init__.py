"""Folds, blending, the scikit-learn interface and the model file."""
