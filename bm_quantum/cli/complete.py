"""bm-quantum complete"""

import logging
from argparse import Namespace

import numpy as np

from bm_quantum.cli.common import check_output
from bm_quantum.data.reading import read_data
from bm_quantum.data.writing import check_table_path, in_users_words, write_table
from bm_quantum.inference.recall import complete
from bm_quantum.model.exchange import read_model


def run(options: Namespace) -> None:
    check_output(options.out, options.model, options.data)
    if options.out is not None:
        check_table_path(options.out)
    model = read_model(options.model)
    data = read_data(options.data, columns=options.columns, threshold=options.threshold, model=model)
    precision = {"tolerance": options.tolerance, "effort": options.effort}
    filled, coding = complete(model, data, seed=options.seed, draw=options.draw, **precision), data.attrs["coding"]
    if options.draw or options.likeliest:
        return write_table(in_users_words((filled.to_numpy() > 0.5).view(np.int8), coding), options.out)
    write_table(filled.round(6), options.out)
    if words := dict.fromkeys(repr(column.on) for column in coding if column.on != 1):
        logging.getLogger("bm_quantum").info("Each value is the chance of its column's %s.", " or ".join(words))
