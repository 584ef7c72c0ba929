"""The choice of links for `fit(..., l1="auto")`."""
