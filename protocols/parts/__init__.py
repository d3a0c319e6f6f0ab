"""What serves one protocol, or the two theorems, and would crowd its script."""
