"""Kafka: the worker, replay, subscriptions and the embedded broker."""
