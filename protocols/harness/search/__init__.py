"""Worst cases, and the borders of pieces."""
