"""The local page of `repeats app`."""
