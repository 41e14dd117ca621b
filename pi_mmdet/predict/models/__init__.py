"""One module per kind of model. Each has a `load` that returns a `Detector`."""
