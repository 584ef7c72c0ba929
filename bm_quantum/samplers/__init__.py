"""The local dimod samplers, and the seam through which any sampler's reads become draws."""
