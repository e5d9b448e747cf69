"""Real pixels: COCO and users' own cut-outs and photos."""
