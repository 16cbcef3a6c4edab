"""From light curves to results: cleaning, solver, errors and peak forecast."""
