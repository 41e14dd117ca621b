"""How far labellers agree and who is left out, as numbers, text and a page."""
