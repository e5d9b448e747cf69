"""SIMCO: verify the proposals against exemplars, given or discovered, and count them by kind."""
