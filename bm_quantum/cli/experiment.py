"""bm-quantum experiment"""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from bm_quantum.data.writing import write_table
from bm_quantum.errors import Error
from bm_quantum.research.design import choose_contenders, design
from bm_quantum.research.experiment import REPORT, TABLE, run_experiment
from bm_quantum.research.spec import read_spec


def run(options: Namespace) -> None:
    if options.dry_run:
        spec = read_spec(options.spec)
        trials = design(spec, choose_contenders(spec, None)[0])
        return write_table(pd.DataFrame([trial.description for trial in trials]), None)
    spread = {"workers": options.workers, "scheduler": options.scheduler}
    results = run_experiment(options.spec, options.out, retry=options.retry, progress=not options.quiet, **spread)
    failed = results[results.status != "done"]
    print(f"{len(results) - len(failed)} of {len(results)} trials done. See {Path(options.out, REPORT)} and {TABLE}.")
    if len(failed):
        raise Error(f"{len(failed)} trials failed; --retry runs them again. The first: {failed.error.iloc[0]}")
