"""From counted objects to measurements, tables and the files that other tools open. See docs/measure.md."""
