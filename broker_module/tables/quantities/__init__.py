"""What the cells of a table of photometry mean: a module for each quantity."""
