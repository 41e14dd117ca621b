"""An audit's plots, for the page and for papers."""
