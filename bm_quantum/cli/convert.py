"""bm-quantum convert"""

from argparse import Namespace

from bm_quantum.cli.common import check_output
from bm_quantum.model.exchange import read_model, write_model


def run(options: Namespace) -> None:
    check_output(options.out, options.model)
    write_model(read_model(options.model, vartype=options.vartype), options.out, options.to)
