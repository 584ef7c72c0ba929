"""bm-quantum evaluate"""

import json
from argparse import Namespace

from bm_quantum.data.reading import read_data
from bm_quantum.inference.likelihood import log_likelihood
from bm_quantum.model.exchange import read_model


def run(options: Namespace) -> None:
    model = read_model(options.model)
    data = read_data(options.data, columns=options.columns, threshold=options.threshold, model=model)
    score = log_likelihood(model, data, seed=options.seed, tolerance=options.tolerance, effort=options.effort)
    figures = {"log_likelihood": score.value, "stderr": score.stderr, "exact": score.exact}
    print(json.dumps(figures) if options.json else f"Log-likelihood: {score}")
