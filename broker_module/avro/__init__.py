"""Avro without astronomy: containers, framings, the registry, the compiled reader and writer."""
