"""Simulated ZTF and Rubin alerts, with the truth behind them."""
