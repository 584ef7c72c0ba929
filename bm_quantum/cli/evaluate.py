"""bm-quantum evaluate"""

import json
from argparse import Namespace
from typing import Any

from bm_quantum.cli.common import ways_to_read
from bm_quantum.data.coding import code_for
from bm_quantum.data.reading import find_columns, read_data
from bm_quantum.inference.accuracy import accuracy, has_answer
from bm_quantum.inference.likelihood import log_likelihood
from bm_quantum.model.exchange import read_model


def run(options: Namespace) -> None:
    model = read_model(options.model)
    data = read_data(options.data, model=model, **ways_to_read(options))
    precision = {"seed": options.seed, "tolerance": options.tolerance, "effort": options.effort}
    figures: dict[str, Any] = {}
    has_own_answers = model.targets and has_answer(model.graph, code_for(model, data).rows).any()
    if options.targets or options.no_likelihood or has_own_answers:
        right = accuracy(model, data, options.targets and find_columns(data, options.targets), **precision)
        figures |= {"accuracy": right.value, "accuracy_stderr": right.stderr}
        if not options.json:
            print(f"Accuracy: {right.value:.2%} ± {right.stderr:.2%}", flush=True)  # the likelihood may take far longer
    if not options.no_likelihood:
        score = log_likelihood(model, data, **precision)
        figures |= {"log_likelihood": score.value, "stderr": score.stderr, "exact": score.exact}
        if not options.json:
            print(f"Log-likelihood: {score}")
    if options.json:
        print(json.dumps(figures))
