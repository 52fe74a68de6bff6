"""A rating is its true state, which is the number of levels passed, or else a slip from it.

`done` has a row for each of the rating's levels, and a column for each cell.
"""

import math

import numpy as np

from ebmlib.core.compiling import compiled
from ebmlib.joint.timing import softmax


@compiled
def confusion(slips: np.ndarray, n_states: int) -> np.ndarray:
    """P(the column's rating is seen, given the row's true state)."""
    table = np.empty((n_states, n_states))
    for state in range(n_states):
        for seen, chance in enumerate(softmax(slips[state, :n_states])):
            table[state, seen] = chance
    return table


@compiled
def _chances(table: np.ndarray, done: np.ndarray, seen: int) -> np.ndarray:
    chances = np.full(done.shape[1], table[0, seen])
    for level in range(len(done)):
        change = table[level + 1, seen] - table[level, seen]
        for cell in range(chances.size):
            chances[cell] += change * done[level, cell]
    return chances


@compiled
def fill_rating(slips: np.ndarray, done: np.ndarray, logs: np.ndarray) -> None:
    """Fill in the log chance of each rating in each cell."""
    table = confusion(slips, len(logs))
    for seen in range(len(logs)):
        for cell, chance in enumerate(_chances(table, done, seen)):
            logs[seen, cell] = math.log(chance)


@compiled
def add_rating_gradients(
    slips: np.ndarray,
    done: np.ndarray,
    counts: np.ndarray,
    by_slips: np.ndarray,
    by_done: np.ndarray,
) -> None:
    """The chain rule through `fill_rating`, from the `counts` of each rating in each cell."""
    n_states = len(counts)
    table, by_table = confusion(slips, n_states), np.zeros((n_states, n_states))
    for seen in range(n_states):
        by_chance = counts[seen] / _chances(table, done, seen)
        by_table[0, seen] = by_chance.sum()
        for level in range(len(done)):
            change, by_change = table[level + 1, seen] - table[level, seen], 0.0
            for cell in range(by_chance.size):
                by_done[level, cell] += change * by_chance[cell]
                by_change += by_chance[cell] * done[level, cell]
            by_table[level + 1, seen] += by_change
            by_table[level, seen] -= by_change
    for state in range(n_states):
        mean = (by_table[state] * table[state]).sum()
        for seen in range(n_states):
            by_slips[state, seen] += table[state, seen] * (by_table[state, seen] - mean)
