"""Run one of ConIII's solvers, in a Python of its own: SOLVER SPINS.npy SECONDS OUT.npz.

The result has the fields and couplings, as `multipliers`, and the `seconds` that they took. Each function here
prepares a solver and has Numba compile its code, which is not timed, and returns the solving.
"""

import contextlib
import sys
import time

import numpy as np
from coniii import solvers

# For MCH. Its default rate of 1 diverges on sparse spikes.
SAMPLES, LEARNING = 20_000, {"maxdlamda": 0.1, "eta": 0.05, "maxLearningSteps": 20}


class OutOfTime(Exception):
    pass


def enumeration(spins, _):
    """Powell's hybrid method is quicker here than the default of Krylov's."""
    solver = solvers.Enumerate(spins, iprint=False)
    return lambda: solver.solve(scipy_solver_kwargs={"method": "hybr"})


def pseudo_likelihood(spins, _):
    solver = solvers.Pseudo(spins, iprint=False)
    solver.calc_observables(spins[:1])
    solver.calc_observables_r(0, spins)
    solver.get_multipliers_r(0, np.zeros(len(solver.constraints)))
    return solver.solve


def probability_flow(spins, _):
    solver = solvers.MPF(spins, iprint=False)
    solver.solve(solver_kwargs={"maxiter": 1})
    return solver.solve


def monte_carlo_histogram(spins, seconds):
    """From independent spins, for that many seconds."""
    solver, size = solvers.MCH(spins, sample_size=SAMPLES, iprint=False), spins.shape[1]
    start = np.zeros(len(solver.constraints))
    start[:size] = np.arctanh(spins.mean(axis=0))
    solver.mch_approximation(spins[:2], start)

    def solve():
        deadline = time.perf_counter() + seconds

        def settings(_):
            if time.perf_counter() > deadline:
                raise OutOfTime
            return LEARNING, SAMPLES

        with contextlib.suppress(OutOfTime):
            options = {"n_iters": 10 * size, "burn_in": 100 * size, "tol": 1e-9, "maxiter": 10**6}
            solver.solve(initial_guess=start, custom_convergence_f=settings, **options)
        return solver._multipliers

    return solve


SOLVERS = {"Enumerate": enumeration, "Pseudo": pseudo_likelihood, "MPF": probability_flow, "MCH": monte_carlo_histogram}

if __name__ == "__main__":
    name, source, allowed, out = sys.argv[1:]
    solving = SOLVERS[name](np.ascontiguousarray(np.load(source), np.int64), float(allowed))
    began = time.perf_counter()
    multipliers = solving()
    np.savez(out, multipliers=multipliers, seconds=time.perf_counter() - began)
