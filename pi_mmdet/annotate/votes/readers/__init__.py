"""One module per format of vote file. `files.read_votes` chooses among them."""
