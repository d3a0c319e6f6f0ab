"""Circuits as ordinary Brian2 objects on the time grid: for own equations, and to hand out."""
