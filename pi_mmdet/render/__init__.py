"""The tables, number formats, plot style and templates that all pages share."""
