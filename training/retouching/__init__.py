"""A photo's own pixels, taken apart into objects, shadows and ground. All of it works on a label map, with no model."""
