"""Two units, converted from bits to spins by hand and by the package."""

import itertools

import bm_quantum as bmq

b1, b2, w = 1.0, -2.0, 4.0
model = bmq.BoltzmannMachine([b1, b2], {(0, 1): w})

# Put x = (s + 1) / 2 into E = −b1·x1 − b2·x2 − w·x1·x2, and collect the terms.
spin_w = w / 4
spin_b1, spin_b2 = b1 / 2 + w / 4, b2 / 2 + w / 4
constant = -(b1 + b2) / 2 - w / 4
print(f"By hand: b̃ = ({spin_b1}, {spin_b2}), w̃ = {spin_w}, c = {constant}")
print("In Ocean's signs, (h, J, offset) =", model.to_ising())

for x1, x2 in itertools.product((0, 1), repeat=2):
    s1, s2 = 2 * x1 - 1, 2 * x2 - 1
    by_hand = -spin_b1 * s1 - spin_b2 * s2 - spin_w * s1 * s2 + constant
    assert model.energy([x1, x2]) == by_hand == model.to_bqm("SPIN").energy({0: s1, 1: s2})
    print(f"x = {x1}, {x2}   s = {s1:+}, {s2:+}   E = {by_hand:+}")
print("All three ways agree.")
