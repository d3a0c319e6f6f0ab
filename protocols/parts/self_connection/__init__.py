"""Networks of rates, and an experiment for each theorem."""
