"""What one photo format needs beyond Pillow, a module each."""
