"""Clips: SE(2) alignment and a Lie-group-biased transformer (DeLiVR)."""
