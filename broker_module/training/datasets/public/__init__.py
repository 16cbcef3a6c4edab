"""Public alerts and labelled light curves, fetched from where their authors keep them."""
