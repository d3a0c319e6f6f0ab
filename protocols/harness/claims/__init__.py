"""Claims, their premises, and their judgement on a sweep."""
