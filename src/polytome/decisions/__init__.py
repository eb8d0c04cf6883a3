"""Probabilities and labels to metrics, calibration, prediction sets and thresholds."""
