"""Cutting objects out of plain photos: where they are, their outlines, their pixels, and the folder of them."""
