"""The parts that steer a run. Each keeps a small state of its own, and tells the loop what to change."""
