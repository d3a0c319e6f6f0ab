"""Example D: training on words, and probing the network."""
