"""SIMCO: detect every object, embed it, and count the groups."""
