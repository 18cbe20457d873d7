"""Quality scores and the papers' tables."""
