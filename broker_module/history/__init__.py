"""What is remembered between alerts: the sky match, the merge rule and the store."""
