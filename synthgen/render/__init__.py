"""From a scene description to pixels and exact labels."""
