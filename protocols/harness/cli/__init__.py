"""The catalogue of protocols, the runner and the command line."""
