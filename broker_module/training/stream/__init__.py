"""A user's own packets, in which each later point grades an earlier forecast and needs no label.

`archive` gathers them by source, `grading` sets what they said beside what happened, and `refining`
learns from that. Only `refining` needs JAX.
"""
