"""Simulations whose true gap is known, and the targets that the audit must meet in them."""
