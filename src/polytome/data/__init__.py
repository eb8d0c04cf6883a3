"""Files and frames to raw cells, labels and pixels."""
