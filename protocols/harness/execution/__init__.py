"""A study's settings, and doing its work: by content, on cores or on a cluster."""
