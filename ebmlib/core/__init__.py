"""The paper's method, on arrays.

Read in this order: likelihood, scaling, mixtures, moves, search, jumps, mcmc, diagnostics, orders.
"""
