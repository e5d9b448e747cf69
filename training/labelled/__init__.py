"""Reading the labelled pictures that people have, to teach the counter from. See docs/labels.md."""
