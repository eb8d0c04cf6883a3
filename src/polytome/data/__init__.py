"""Files and frames to typed columns, labels and pixels."""
