"""Rainbow inside other brokers. Each adapter imports its host, which we do not install."""
