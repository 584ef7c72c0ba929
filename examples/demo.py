"""Train on scikit-learn's handwritten digits, and save the model and a picture of its samples.

python examples/demo.py [FOLDER]
"""

import logging
import sys
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import bm_quantum as bmq

logging.basicConfig(format="%(message)s")
logging.getLogger("bm_quantum").setLevel(logging.INFO)
folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo")
folder.mkdir(exist_ok=True)
digits = load_digits().data > 7
train, test = digits[:1500], digits[1500:]

result = bmq.fit(bmq.BoltzmannMachine.restricted(64, 64), train, steps=12_000, seed=0, progress=True)
print("Test log-likelihood:", bmq.log_likelihood(result.model, test, seed=0))
result.model.save(folder / "model.npz")

figure = Figure((9, 3.4), layout="constrained")
left, middle, right = figure.subplots(1, 3)
samples = bmq.sample(result.model, num_reads=64, seed=0).record.sample[:, :64]
bmq.plots.images(train[:64], ax=left).set_title("Data")
bmq.plots.images(samples, ax=middle).set_title("Samples")
bmq.plots.receptive_fields(result.model, ax=right).set_title("Hidden units")
figure.savefig(folder / "samples.png", dpi=110)
print(f"Saved {folder / 'model.npz'} and {folder / 'samples.png'}")
