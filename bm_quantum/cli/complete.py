"""bm-quantum complete"""

import logging
from argparse import Namespace

from bm_quantum.cli.common import check_output, ways_to_read
from bm_quantum.data.cells import spelling
from bm_quantum.data.coding import code_for
from bm_quantum.data.reading import read_data
from bm_quantum.data.samples import chances_of_values, in_users_words, likeliest
from bm_quantum.data.table import COUNTS
from bm_quantum.data.writing import check_table_path, write_table
from bm_quantum.inference.posterior import Precision
from bm_quantum.inference.recall import filled_in
from bm_quantum.limits import random_generator
from bm_quantum.model.exchange import read_model


def run(options: Namespace) -> None:
    check_output(options.out, options.model, options.data)
    if options.out is not None:
        check_table_path(options.out)
    model = read_model(options.model)
    data = read_data(options.data, model=model, **ways_to_read(options))
    rows, coding = code_for(model, data).rows, data.attrs["coding"]
    precision, rng = Precision(options.tolerance, options.effort), random_generator(options.seed)
    filled = filled_in(model, rows, precision, rng, draw=options.draw)
    is_in_words = options.draw or options.likeliest
    table = (
        in_users_words(likeliest(filled, coding), coding) if is_in_words else chances_of_values(filled, coding).round(6)
    )
    if COUNTS in data and COUNTS not in table:
        table[coding.counts if isinstance(coding.counts, str) else COUNTS] = data[COUNTS].map(spelling)
    write_table(table, options.out)
    two_valued = (variable.values[1] for variable in coding.variables if not variable.is_category)
    if not is_in_words and (words := dict.fromkeys(repr(on) for on in two_valued if on != 1)):
        logging.getLogger("bm_quantum").info("A two-valued column holds the chance of its %s.", " or ".join(words))
