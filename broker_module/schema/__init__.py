"""What every layer agrees on: the fields of a packet, the classes, the surveys and time."""
