"""The labelling page, its API, and the store that hands out items and keeps votes."""
