"""An audit's tables, for every view."""
