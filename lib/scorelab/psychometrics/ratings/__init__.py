"""Rated tasks. A *script* is one person's work on one task, and a *rating* one rater's marks."""
