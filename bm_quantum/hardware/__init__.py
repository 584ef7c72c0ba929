"""From a BQM to faithful samples on an annealer: layout, programming, calibration, budget and faults."""
