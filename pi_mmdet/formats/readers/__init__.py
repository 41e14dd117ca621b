"""One module per file format. Each returns plain columns, which the other folders check and join."""
