"""Models that train small networks on the items' features. Only training needs JAX."""
