"""Other people's tables in: photometry, catalogues and lists of objects."""
