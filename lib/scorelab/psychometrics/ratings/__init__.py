"""Rated tasks: each rater's severity, and the raters' part in a score."""
