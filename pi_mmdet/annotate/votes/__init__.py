"""From votes to one label per person: the readers, the consensus rules, and the quality of the result."""
