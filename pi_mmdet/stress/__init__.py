"""Run a model on degraded images, and test whether the groups lose alike."""
