"""From packets to a night's list for the telescope."""
