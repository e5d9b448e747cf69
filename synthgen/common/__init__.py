"""What every stage shares: errors, files, settings, random draws, pictures and label formats."""
