"""The models, the search for M*, and its tables."""
