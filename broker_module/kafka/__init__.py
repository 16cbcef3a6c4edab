"""What the worker, replay and subscribers share of Kafka."""
