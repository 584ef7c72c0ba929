"""Train on a QPU if an account is configured, spending at most one second, and otherwise on neal."""

from pathlib import Path

import bm_quantum as bmq

data = bmq.read_data(Path(__file__).with_name("survey.csv"))
result = bmq.fit(bmq.BoltzmannMachine.fully_connected(data.columns), data, "auto", budget=1.0, seed=0)

print("Sampler:", result.info["sampler"])
if "fallback" in result.info:
    print("No QPU was used, because:", result.info["fallback"])
else:
    print(f"QPU time: {result.info['qpu_seconds']:.3f} s")
print("Log-likelihood:", bmq.log_likelihood(result.model, data))
