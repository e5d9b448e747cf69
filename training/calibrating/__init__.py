"""Fitting the counter's calibration on labelled real pictures. docs/train.md describes it."""
