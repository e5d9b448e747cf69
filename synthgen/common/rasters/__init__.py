"""The two halves of reading a picture: its stored values with their meaning, then how those are shown."""
