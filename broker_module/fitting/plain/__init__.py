"""Plain least squares by the one solver, within light-curve's bounds: what `RainbowFit` runs."""
