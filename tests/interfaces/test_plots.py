import io
import itertools

import numpy as np
import oracle
import pytest
from matplotlib.figure import Figure
from surveys import survey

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
        "coupling_matrix": (model,),
        "energies": (model, bmq.sample(model, seed=0)),
        "images": (DATA,),
        "layout": (annealer.layout(model.to_bqm()),),
        "moments": (model, DATA),
        "network": (model,),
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


def test_the_network_and_the_matrix_show_the_users_columns():
    data = survey(2000).rename(columns={"region": r"$\broken$"})
    fitted = bmq.fit(bmq.BoltzmannMachine.fully_connected(list(data)), data, seed=0)
    table = bmq.couplings(fitted, data, p_values=True)
    ax = plots.network(fitted, data)
    names = {tuple(text.get_position()): text.get_text() for text in ax.texts}
    drawn = {tuple(names[tuple(end)] for end in line) for line in ax.collections[0].get_segments()}
    assert list(names.values()) == list(data)
    assert drawn == set(table[table.p_value <= 0.05].set_index(["u", "v"]).index)
    assert 0 < len(drawn) < len(table)

    ax = plots.coupling_matrix(fitted, data)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(data)
    np.testing.assert_array_equal(ax.images[1].get_array()[np.triu_indices(4, 1)], table.weight)
    ax.figure.savefig(io.BytesIO())


@pytest.mark.parametrize(("size", "scale"), [(1, 0), (5, 0), (30, 1), (130, 1)])
def test_no_two_labels_of_a_network_overlap(size, scale):
    shape = bmq.BoltzmannMachine.fully_connected([f"question {number}" for number in range(size)])
    ax = plots.network(oracle.randomised(shape, scale=scale))
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) == min(size, 100)
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert ("of 130 columns" in ax.get_title()) == (size == 130)
