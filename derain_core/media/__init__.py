"""Files in and out: one reader and one writer per medium.

Pixels are H×W×3 RGB arrays, upright, uint8 or uint16 at full scale. Import from the modules: this file stays empty so
that `atomic` and `folders` can be used where no codec is installed.
"""
