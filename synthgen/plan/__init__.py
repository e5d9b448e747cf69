"""From a recipe to a scene description: what is where, before any pixel is drawn."""
