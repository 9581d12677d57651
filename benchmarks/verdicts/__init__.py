"""Accuracy of the verdict on simulated and labelled data, and its reproducibility across runs."""
