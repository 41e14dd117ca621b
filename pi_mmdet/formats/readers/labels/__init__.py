"""One module per format of labels."""
