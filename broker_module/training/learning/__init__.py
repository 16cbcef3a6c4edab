"""From cut curves to trained networks. All but `examples` need JAX."""
