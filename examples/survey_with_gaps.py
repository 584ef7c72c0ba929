"""Learn from a survey with unanswered questions, and guess the answers.

    python examples/survey_with_gaps.py [TABLE]

survey.csv, the default, is made up: it was drawn from a small machine.
"""

import sys
from pathlib import Path

import numpy as np

import bm_quantum as bmq

data = bmq.read_data(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("survey.csv"))
print(f"{len(data)} people, {data.isna().mean(axis=None):.0%} of answers missing")

# Hide a tenth of the answers too, to see how well they come back.
is_hidden = data.notna() & (np.random.default_rng(0).random(data.shape) < 0.1)
model = bmq.fit(bmq.BoltzmannMachine.fully_connected(data.columns), data.mask(is_hidden), seed=0).model
guesses = bmq.complete(model, data.mask(is_hidden), seed=0) > 0.5
print(f"{(guesses == data).to_numpy()[is_hidden].mean():.0%} of hidden answers guessed right")

weights = model.parameters[len(model.labels) :]
for link in np.argsort(-np.abs(weights))[:3]:
    print("{} and {}:".format(*model.links[link]), f"weight {weights[link]:+.2f}")
print("The most unusual person is in row", bmq.log_likelihood(model, data).per_row.argmin() + 1)
