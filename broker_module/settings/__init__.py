"""The settings of the worker and of the other commands that talk to Kafka."""
