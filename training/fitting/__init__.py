"""Taking one picture apart into a scene."""
