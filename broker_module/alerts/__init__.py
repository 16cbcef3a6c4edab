"""From bytes and files to batches of alerts."""
