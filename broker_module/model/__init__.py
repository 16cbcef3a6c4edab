"""The Rainbow model: passbands, spectra, and bolometric and temperature terms."""
