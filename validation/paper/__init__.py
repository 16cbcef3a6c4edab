"""The experiments of Russeil et al. (2024), rerun: `python -m validation.paper DATA`."""
