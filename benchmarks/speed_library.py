"""Speed through Python, by CPU time. Each section yields rows of: work, ebmlib, beside, ratio."""

import time
import warnings
from itertools import product

import cohorts
import numpy as np
import peers
from scipy.special import logsumexp

import ebmlib
from ebmlib.core.diagnostics import rhat_and_ess
from ebmlib.core.orders import positions

warnings.simplefilter("ignore", ebmlib.FitWarning)


def timed(task, *arguments, **options):
    start = time.process_time()
    result = task(*arguments, **options)
    return time.process_time() - start, result


def paper_sized(seed, count, families=cohorts.SPORADIC):
    return [
        cohorts.sporadic(families[index % len(families)], 285, seed + index)
        for index in range(count)
    ]


def numpy_metropolis(log_ratio, start, n_steps, seed):
    """Random pair swaps, with the likelihood in plain products, as other packages do it."""
    rng, ratio = np.random.default_rng(seed), np.exp(log_ratio)
    pairs = rng.permuted(np.tile(np.arange(len(start)), (n_steps, 1)), axis=1)[:, :2]
    order, score, draws = start.copy(), -np.inf, np.empty((n_steps, len(start)), int)
    for step, (pair, noise) in enumerate(zip(pairs, rng.exponential(size=n_steps), strict=True)):
        proposal = order.copy()
        proposal[pair] = order[pair[::-1]]
        proposed = np.log(1 + ratio[:, proposal].cumprod(axis=1).sum(axis=1)).sum()
        if proposed - score > -noise:
            order, score = proposal, proposed
        draws[step] = order
    return draws


def least_ess(orders):
    return rhat_and_ess(positions(orders))[1].min()


def sampler(seed, _):
    rates = []
    for cohort in paper_sized(seed, 12):
        model = ebmlib.EventBasedModel()
        training = model.training(cohort.values, cohort.diagnosis)
        values = training.scaled().values
        staging = model.refit(training, 0)
        log_ratio = staging.distributions.log_ratio(values).T.copy()
        ebmlib.sample_orders(log_ratio, n_draws=10)
        ours, draws = timed(ebmlib.sample_orders, log_ratio, n_draws=5000, n_jobs=1)
        chains = [
            timed(numpy_metropolis, log_ratio, staging.order, 40_000, chain) for chain in range(4)
        ]
        seconds, plain = zip(*chains, strict=True)
        rates.append((least_ess(draws) / ours, least_ess(np.array(plain)[:, ::10]) / sum(seconds)))
    ours, plain = np.transpose(rates)
    work = "Effective draws per second, 285 x 14, one core"
    yield (
        f"{work}: median",
        f"{np.median(ours):,.0f}",
        f"NumPy Metropolis: {np.median(plain):.1f}",
        f"{np.median(ours / plain):,.0f}x",
    )
    for name, index in (
        ("ebmlib's slowest posterior", ours.argmin()),
        ("the smallest ratio", (ours / plain).argmin()),
    ):
        yield (
            f"The same: {name} of 12",
            f"{ours[index]:,.0f}",
            f"{plain[index]:.1f}",
            f"{ours[index] / plain[index]:,.0f}x",
        )


def fit(seed, _):
    model, times = ebmlib.EventBasedModel(n_resamples=0, n_jobs=1), []
    suite = paper_sized(seed, 12)
    model.fit(suite[0].values, suite[0].diagnosis)  # loads the compiled code
    for cohort in suite:
        training = timed(model.training, cohort.values, cohort.diagnosis)
        order_only = training[0] + timed(model.refit, training[1], 0)[0]
        whole = timed(model.fit, cohort.values, cohort.diagnosis)[0]
        times.append((order_only, whole, timed(peers.pyebm_order, cohort)[0], model.converged_))
    order_only, whole, peer, converged = np.transpose(times)
    for work, ours in (
        ("Mixtures and best order", order_only),
        (f"A fit with MCMC and no resamples ({converged.sum():.0f} of 12 converged)", whole),
    ):
        yield (
            f"{work}, 285 x 14",
            f"{np.median(ours) * 1000:.0f} ms",
            f"`pyebm.ebm.fit`: {np.median(peer):.1f} s",
            f"{np.median(peer / ours):,.0f}x (least {min(peer / ours):,.0f}x)",
        )


def bootstrap(seed, _):
    suite = paper_sized(seed, 2)
    model = ebmlib.EventBasedModel().fit(suite[0].values, suite[0].diagnosis)
    ours = np.mean([timed(model.fit, cohort.values, cohort.diagnosis)[0] for cohort in suite])
    # Scaled as if the resamples came with one whole fit, which can only flatter pyebm.
    peer = (
        np.mean([timed(peers.pyebm_order, cohort, n_resamples=3)[0] for cohort in suite]) * 101 / 4
    )
    yield (
        "A default `EventBasedModel.fit`, with 100 resamples",
        f"{ours:.2f} s",
        f"pyebm's bootstrap, scaled from 3: {peer:,.0f} s",
        f"{peer / ours:,.0f}x",
    )


def joint(seed, _):
    """Every family at every size. pysaebm can't fit missing values, so that family is left out."""
    suites = {
        "sporadic": (cohorts.sporadic, cohorts.SPORADIC[:3], (120, 285, 800)),
        "clean controls": (cohorts.clean_controls, cohorts.CLEAN_CONTROLS, (50, 200, 500)),
    }
    first, model = cohorts.sporadic("step", 100, seed), ebmlib.JointEventBasedModel()
    model.fit(first.values, first.diagnosis)
    peers.pysaebm_order(first, 600)  # both compile on first use
    for name, (draw, families, sizes) in suites.items():
        times = []
        for index, (family, size) in enumerate(product(families, sizes)):
            cohort = draw(family, size, seed + index)
            ours = timed(model.fit, cohort.values, cohort.diagnosis)[0]
            times.append((ours, timed(peers.pysaebm_order, cohort)[0], model.converged_))
        ours, peer, converged = np.mean(times, axis=0)
        yield (
            f"`JointEventBasedModel.fit`, {name}: mean of {len(times)}, {converged:.0%} converged",
            f"{ours:.2f} s",
            f"pysaebm, 10,000 iterations: {peer:.1f} s",
            f"{peer / ours:.1f}x",
        )


def joint_wide(seed, _):
    model, seconds = ebmlib.JointEventBasedModel(), {}
    for n_events in (5, 20, 200):  # the first loads the compiled code
        cohort = cohorts.sporadic("step", 2000, seed, n_events)
        seconds[n_events] = timed(model.fit, cohort.values, cohort.diagnosis)[0]
    yield (
        f"`JointEventBasedModel.fit`, 2,000 x 200, {'' if model.converged_ else 'not '}converged",
        f"{seconds[200]:.0f} s",
        f"2,000 x 20: {seconds[20]:.1f} s",
        f"{seconds[200] / seconds[20]:.0f} times as long",
    )


def subtypes(seed, _):
    """bebms has no levels, so fits with them are set beside its time on the other cohorts."""
    small, times = cohorts.sporadic_subtypes("step", 100, 2, seed), []
    small.model().fit(small.values, small.diagnosis)
    peers.bebms_orders(small, 200)  # both compile on first use
    families = ["step_peaked_normal", "step_flat_irregular", "sigmoid_flat"]
    for index, (size, count) in enumerate([(500, 1), (1000, 2), (500, 3), (1000, 4), (500, 5)]):
        cohort = cohorts.clean_subtypes(families[index % 3], size, count, seed + index)
        ours, model = timed(cohort.model().fit, cohort.values, cohort.diagnosis)
        peer, orders = timed(peers.bebms_orders, cohort)
        distances = [cohort.matched(o)[0] for o in ([s.order_ for s in model.subtypes_], orders)]
        times.append((ours, peer, model.converged_, *distances))
    ours, peer, converged, our_distance, peer_distance = np.mean(times, axis=0)
    beside = f"bebms, 10,000 iterations: {peer:.0f} s"
    yield (
        f"1 to 5 subtypes: mean of {len(times)}, {converged:.0%} converged",
        f"{ours:.1f} s; Kendall distance {our_distance:.3f}",
        f"{beside}; {peer_distance:.3f}",
        f"{peer / ours:.0f}x",
    )
    suite = [
        cohorts.levels("z_scores", size, count, seed + parity)
        for (size, count), parity in product([(300, 1), (500, 2), (800, 3)], range(2))
    ]
    ours = np.mean([timed(c.model().fit, c.values, c.diagnosis)[0] for c in suite])
    work = f"15 or 30 z-score events, 1 to 3 subtypes: mean of {len(suite)}"
    yield work, f"{ours:.1f} s", beside, f"{peer / ours:.0f}x"


def subtypes_scaling(seed, _):
    def cost(size):
        cohort = cohorts.sporadic_subtypes("gradual_correlated", size, 3, seed)
        return timed(cohort.model().fit, cohort.values, cohort.diagnosis)[0]

    cost(100)  # loads the compiled code
    seconds = {size: cost(size) for size in (500, 5000, 50_000)}
    for size in (5000, 50_000):
        yield (
            f"3 subtypes, {size:,} x 14",
            f"{seconds[size]:.1f} s",
            f"{size // 10:,} x 14: {seconds[size // 10]:.1f} s",
            f"{seconds[size] / seconds[size // 10]:.1f} times as long",
        )


def numpy_likelihood(log_ratio, order):
    weights = np.cumsum(np.column_stack([np.zeros(len(log_ratio)), log_ratio[:, order]]), axis=1)
    return logsumexp(weights, axis=1).sum()


def search(seed, _):
    ebmlib.best_order(np.eye(30))
    for n_events in (200, 1000):
        rng = np.random.default_rng(seed)
        truth, effects = rng.permutation(n_events), rng.uniform(1, 3, n_events)
        abnormal = rng.integers(n_events + 1, size=(2000, 1)) > np.argsort(truth)
        log_ratio = (
            effects * (rng.normal(size=abnormal.shape) + effects * abnormal) - effects**2 / 2
        )
        one, at_truth = min(timed(numpy_likelihood, log_ratio, truth) for _ in range(5))
        seconds, order = timed(ebmlib.best_order, log_ratio, n_starts=3)
        reached = "reached" if numpy_likelihood(log_ratio, order) >= at_truth else "missed"
        work = (
            f"`best_order`, 2,000 x {n_events:,}, per start ({reached} the true order's likelihood)"
        )
        yield (
            work,
            f"{seconds / 3:.2f} s",
            f"one NumPy likelihood: {one * 1000:.0f} ms",
            f"{seconds / 3 / one:.0f} of them",
        )
