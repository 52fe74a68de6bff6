"""The joint model's numerical core: densities, priors, moves, the sampler and staging."""
