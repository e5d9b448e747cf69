"""Datasets on disk: generating, writing, reading, checking and exporting them."""
