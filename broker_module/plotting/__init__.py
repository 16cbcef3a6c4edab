"""Pictures of fits and forecasts. They need the `plot` extra."""
