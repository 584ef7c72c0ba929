"""Estimators that judge samples against a model. `audit` and `Annealer` share them."""
