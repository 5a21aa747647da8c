"""Measures Areia and its peers in one run. Start it with scripts/bench."""
