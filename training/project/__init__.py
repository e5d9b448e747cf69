"""A folder of pictures that is counted, corrected and exported over many sittings: all that the page does."""
