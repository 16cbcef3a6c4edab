"""The page: a store of each source's latest packet, and the server of its list."""
