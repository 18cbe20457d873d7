"""The folder layouts of pictures and clips, for training and evaluation alike."""
