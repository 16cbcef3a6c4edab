"""From a fitted curve to its class, its peak and its magnitudes ahead."""
