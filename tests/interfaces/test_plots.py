import io

import numpy as np
import oracle
import pytest
from matplotlib.figure import Figure

import bm_quantum as bmq
from bm_quantum import plots
from bm_quantum.research.families import bars_and_stripes

DATA = bars_and_stripes(3)


@pytest.fixture(scope="module")
def annealer():
    return bmq.Annealer(bmq.SimulatedQPU("pegasus", size=3))


@pytest.fixture(scope="module")
def result(annealer):
    labels = [r"$\broken$", "<b>", *"cdefghi"]
    return bmq.fit(bmq.BoltzmannMachine.restricted(labels, 4), DATA, annealer, validation=DATA, steps=60, seed=0)


@pytest.mark.parametrize("name", plots.__all__)
def test_each_draws_on_the_axes_given(name, result, annealer):
    model, ax = result.model, Figure().add_subplot()
    arguments = {
        "completions": (model, oracle.with_gaps(DATA, 0.3)),
        "energies": (model, bmq.sample(model, seed=0)),
        "images": (DATA,),
        "layout": (annealer.layout(model.to_bqm()),),
        "moments": (model, DATA),
        "receptive_fields": (model,),
        "weights": (model,),
    }
    assert getattr(plots, name)(*arguments.get(name, (result,)), ax=ax) is ax
    assert ax.has_data()
    ax.figure.savefig(io.BytesIO())  # fails if a label is taken for mathematics


def test_what_is_drawn_is_the_data(result):
    curve = plots.learning_curve(result).lines[0].get_ydata()
    assert list(curve) == [record["log_likelihood"] for record in result.history if "log_likelihood" in record]
    assert len(curve) > 3
    np.testing.assert_array_equal(plots.images(DATA[3]).images[0].get_array()[1:4, 1:4].ravel(), DATA[3])
    with pytest.raises(bmq.InputError, match="shape="):
        plots.images(np.ones((2, 7)))
