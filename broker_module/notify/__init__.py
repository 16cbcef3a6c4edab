"""`rainbow-broker notify`: a message when a source first becomes a target."""
