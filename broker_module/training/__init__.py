"""Public light-curve sets, their true peaks, and the training of the peak forecast."""
