"""From exposures as measured to the nights that are fitted, with the status and the flags."""
