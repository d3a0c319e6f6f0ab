"""The Jacobian of gain control."""
