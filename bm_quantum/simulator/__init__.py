"""A stand-in for a QPU. Its figures are simulated, and say nothing of real hardware."""
