"""What is saved of a project: the user's decisions, the counter's outlines, and the objects that the two give."""
