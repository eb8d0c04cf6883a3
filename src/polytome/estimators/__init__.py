"""The scikit-learn interface, and the rest of what a Python program calls."""
