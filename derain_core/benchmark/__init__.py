"""Timing, through each of the ways in."""
