"""Training the forecast: `datasets` are read, varied by `augmentation`, and given to `learning`.

`trainer` runs those steps, and `hindcasts` runs the result on past light curves, for the scorer.
"""
