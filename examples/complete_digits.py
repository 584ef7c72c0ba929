"""Rebuild the hidden half of a digit, and read its class by completing ten label units."""

import numpy as np
from sklearn.datasets import load_digits

import bm_quantum as bmq

digits = load_digits()
rows = np.c_[digits.data > 7, np.eye(10)[digits.target]]
train, test = rows[:1500], rows[1500:]
model = bmq.fit(bmq.BoltzmannMachine.restricted(74, 64), train, steps=6000, seed=0, progress=True).model

chances = bmq.classify(model, test, labels=range(64, 74))
print(f"{np.mean(chances.argmax(axis=1) == digits.target[1500:]):.0%} of new digits classified right")

cues = test.copy()
cues[:, 32:] = np.nan
completed = bmq.complete(model, cues, seed=0)
print(f"{np.mean((completed > 0.5)[:, 32:64] == test[:, 32:64]):.0%} of hidden pixels right")
pictures = np.concatenate([part[:12, :64] for part in (test, cues, completed)])
bmq.plots.images(pictures, columns=12).figure.savefig("completions.png")
