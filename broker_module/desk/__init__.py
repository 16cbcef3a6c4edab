"""At an astronomer's desk: their own tables of photometry, pictures of fits, dust maps."""
