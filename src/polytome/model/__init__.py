"""A fitted model: its predictions, its description and its file. None of it needs scikit-learn."""
