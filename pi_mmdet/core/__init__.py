"""What every part shares: the typed tables, settings, errors, the plain result and the table of metrics."""
