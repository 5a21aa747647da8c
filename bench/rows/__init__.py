"""Each module here has ROWS, which maps a name to a function from Bench to comparisons."""
