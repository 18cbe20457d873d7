"""Measuring: quality scores, the papers' tables and the benchmark."""
