"""The Gaussian mixture: its prior, samplers, relabelling and evidence."""
