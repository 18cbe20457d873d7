"""Takes the rain out of photos and clips."""
