"""The worker: alerts from Kafka, packets to Kafka."""
