"""What the cells of a table mean: the role of each column, and its units, bands and objects."""
