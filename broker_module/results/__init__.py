"""The stages of a fit in order, and what they give as columns or for one curve."""
