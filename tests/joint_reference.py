"""The joint model's likelihood as docs/joint-model.md writes it, with one dense normal a state."""

import numpy as np
from scipy import special, stats

from ebmlib.joint.design import RATING
from ebmlib.joint.parameters import LOADINGS, split

PACES = np.array([-1.6, 0, 1.6])


def transform(values, marker):
    power = np.exp(marker[1] + np.sign(values) * marker[0])
    return np.sign(values) * special.boxcox1p(np.abs(values), power), power


def in_every_state(on_grid, normal, abnormal, outlier):
    return np.hstack([normal, np.ravel(on_grid), abnormal, outlier])


def measured(marker, levels, times, grid, width):
    """A measured biomarker's mean and SD in each state."""
    location, log_scale, log_effect, log_ratio, log_rise, log_bend = marker[2:8]
    if levels is None:
        knots = np.array([location, location + np.exp(log_effect + log_scale)])
        places = special.expit((grid - times) / width)
    else:
        knots, bend = transform(levels, marker)[0], np.exp(log_bend)
        knots = np.hstack([location, knots, knots[-1] + np.exp(log_rise)])
        last = len(levels) + 1
        places = np.array([np.interp(grid, [0, *own, 1], range(last + 1)) for own in times])
        places = np.where(places < 1, places**bend, places)
        places = np.where(places > last - 1, last - (last - places) ** bend, places)
    done = in_every_state(places / (len(knots) - 1), 0, 1, 0.5)
    sds = np.exp(log_scale + log_ratio * (done - 0.5))
    sds[-1] *= np.sqrt(1.3 + ((knots[-1] - knots[0]) / np.exp(log_scale)) ** 2 / 4)
    return np.interp(done, np.linspace(0, 1, len(knots)), knots), sds


def rated(slips, times, grid, width):
    """The chance of each of three ratings in each state."""
    first, second = (special.expit((grid - own[:, None]) / width) for own in times.T)
    states = [
        in_every_state(1 - first, 1, 0, 1 / 3),
        in_every_state(first - second, 0, 0, 1 / 3),
        in_every_state(second, 0, 1, 1 / 3),
    ]
    return special.softmax(slips, axis=1).T @ states


def first_shares(fit, part, design, group, dropout):
    """Over the states, of which each start has one for each pace."""
    place, spread = np.linspace(-1, 1, 2 * len(design.grid) + 1)[1::2], fit.spreads[part, group]
    starts = special.softmax(spread[:3] @ [place, place**2 - 1 / 3, place**3 - 0.6 * place])
    paces = stats.norm.pdf(PACES, fit.shared[4] + fit.shared[5] * dropout)
    on_grid = np.outer(
        special.softmax(fit.log_weights[part]), np.outer(paces / paces.sum(), starts)
    )
    shares = in_every_state(on_grid, *np.exp(spread[3:]))
    return shares / shares.sum()


def correlation(fit, design, years):
    """Of the residuals, by visit and then by biomarker."""
    markers = fit.markers[design.kinds != RATING]
    loadings, persistence = markers[:, LOADINGS:], 0.995 * special.expit(markers[:, 9])
    decay = np.exp(-np.exp(fit.shared[3]) * np.abs(np.subtract.outer(years, years)))
    covariance = np.kron(np.ones_like(decay), loadings @ loadings.T)
    covariance += np.kron(decay, np.diag(persistence)) + np.kron(
        np.eye(len(years)), np.diag(1 - persistence)
    )
    return covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))


def later_diagnoses(fit, part, design, grids, years, groups):
    """Their chance in each state, given the first."""
    chance = 1.0
    for index, (halfway, steepness, background) in enumerate(fit.diagnoses[part]):
        short = special.expit((halfway - grids) * np.exp(steepness))
        stays = [
            in_every_state(np.tile(own / short[0], design.n_subtypes), 1, 1, 1)
            * np.exp(-np.exp(background) * lag)
            for own, lag in zip(short, years, strict=True)
        ]
        if groups[0] <= index:
            first_with = np.argmax([*(groups > index), True])
            chance = chance * (stays[first_with - 1] - [*stays, 0][first_with])
    return chance


def log_likelihood(vector, design, part, values, years, groups, dropout=0):
    """Of one subject, whose values are (biomarkers, visits)."""
    fit, years = split(vector, design), np.asarray(years, float)
    pace = np.exp(fit.shared[1] + np.exp(fit.shared[2]) * PACES)
    grids = np.array([(design.grid + pace[:, None] * lag).ravel() for lag in years])
    weights = first_shares(fit, part, design, groups[0], dropout)
    weights *= later_diagnoses(fit, part, design, grids, years, groups)
    moments, transformed, jacobian = [], [], 0
    for grid, row in zip(grids, values.T, strict=True):
        for index, (marker, value) in enumerate(zip(fit.markers, row, strict=True)):
            times = np.sort(special.expit(fit.logit_times[part, :, design.events(index)]))
            levels = design.levels[design.events(index)] if design.kinds[index] else None
            width = np.exp(fit.shared[0] + marker[8])
            if design.kinds[index] != RATING:
                moments.append(measured(marker, levels, times, grid, width))
                own, power = transform(value, marker)
                transformed.append(own)
                jacobian += np.nan_to_num((power - 1) * np.log1p(abs(value)))
            elif not np.isnan(value):
                weights *= rated(fit.slips[index], times, grid, width)[np.sum(value >= levels)]
    seen = ~np.isnan(transformed)
    means, sds = np.transpose(moments, (1, 2, 0))[..., seen]
    normal = stats.multivariate_normal(cov=correlation(fit, design, years)[seen][:, seen])
    residuals = (np.array(transformed)[seen] - means) / sds
    densities = normal.logpdf(residuals) - np.log(sds).sum(axis=1)
    return special.logsumexp(densities, b=weights) + jacobian
