"""Sensitivity against reach."""
