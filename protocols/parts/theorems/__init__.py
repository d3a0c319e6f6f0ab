"""The limit of no leak, and the tables and panels of both theorems."""
