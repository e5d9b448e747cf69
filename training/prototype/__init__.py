"""One image as a shared prototype and its instances."""
