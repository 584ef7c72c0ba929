"""Samplers that experiments import by path."""

import os

import bm_quantum as bmq


class Failing(bmq.GibbsSampler):
    def sample(self, bqm, **options):
        raise RuntimeError("<script>out of order</script>")


class Crashing(bmq.GibbsSampler):
    def sample(self, bqm, **options):
        os._exit(1)
