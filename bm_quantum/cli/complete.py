"""bm-quantum complete"""

import logging
from argparse import Namespace

from bm_quantum.cli.common import check_output, ways_to_read
from bm_quantum.data.cells import spelling
from bm_quantum.data.reading import read_for
from bm_quantum.data.rules import Rules
from bm_quantum.data.samples import chances_of_values, in_users_words, likeliest, with_known_numbers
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
    given, coded = read_for(model, options.data, Rules.checked(**ways_to_read(options)))
    coding, precision = coded.coding, Precision(options.tolerance, options.effort)
    filled = filled_in(model, coded.rows, precision, random_generator(options.seed), draw=options.draw)
    if options.draw or options.likeliest:
        table = with_known_numbers(in_users_words(likeliest(filled, coding), coding), model, given)
    else:
        table = chances_of_values(filled, coding).round(6)
        words_for_on = (variable.values[1] for variable in coding.variables if not variable.is_category)
        if words := dict.fromkeys(repr(word) for word in words_for_on if word != 1):
            logging.getLogger("bm_quantum").info("A two-valued column holds the chance of its %s.", " or ".join(words))
    if coded.counts is not None:
        table[coding.counts if isinstance(coding.counts, str) else COUNTS] = list(map(spelling, coded.counts))
    write_table(table, options.out)
