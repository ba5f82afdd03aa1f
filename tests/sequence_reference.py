"""Recurrent layers and alignment losses in NumPy, from their definitions."""

import itertools

import numpy as np
from scipy.special import expit, log_softmax, logsumexp

GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


def cell_step(mode, x, hidden, cell, weights):
    given, carried = weights[0] @ x + weights[2], weights[1] @ hidden + weights[3]
    if mode == "LSTM":
        write, keep, candidate, show = np.split(given + carried, 4)
        cell = expit(keep) * cell + expit(write) * np.tanh(candidate)
        return expit(show) * np.tanh(cell), cell
    if mode == "GRU":
        given, carried = np.split(given, 3), np.split(carried, 3)
        update = expit(given[1] + carried[1])
        return update * hidden + (1 - update) * np.tanh(given[2] + expit(given[0] + carried[0]) * carried[2]), cell
    return (np.tanh(given + carried) if mode == "RNN_TANH" else np.maximum(given + carried, 0)), cell


def layer(mode, x, weights, hidden=None, cell=None, lengths=None):
    """x is [time, batch, inputs], and there are four weights for each direction."""
    directions, units = len(weights) // 4, weights[1].shape[1]
    shape = (directions, x.shape[1], units)
    hidden, cell = (np.zeros(shape) if state is None else np.array(state, "float64") for state in (hidden, cell))
    outputs = np.zeros((*x.shape[:2], directions, units))
    for way, item in np.ndindex(shape[:2]):
        for time in range(len(x) if lengths is None else lengths[item])[:: -1 if way else 1]:
            state = cell_step(mode, x[time, item], hidden[way, item], cell[way, item], weights[4 * way :])
            hidden[way, item], cell[way, item] = state
            outputs[time, item, way] = state[0]
    return [outputs.reshape(*x.shape[:2], directions * units), hidden, cell][: 3 if mode == "LSTM" else 2]


def ctc(logits, labels, frame_counts, label_counts, blank=0):
    """Tries every path."""
    losses = []
    for item, (frames, count) in enumerate(zip(frame_counts, label_counts)):
        logs = log_softmax(logits[:frames, item], -1)
        scores = [
            logs[np.arange(frames), list(path)].sum()
            for path in itertools.product(range(logits.shape[2]), repeat=frames)
            if [label for label, _ in itertools.groupby(path) if label != blank] == list(labels[item, :count])
        ]
        losses.append(-logsumexp(scores) if scores else 0.0)
    return np.array(losses)


def transducer(log_probs, labels, frame_counts, label_counts, blank=0):
    """Tries every choice of the frames at which the labels come."""
    losses = []
    for logs, row, frames, count in zip(log_probs, labels, frame_counts, label_counts):
        scores = [
            sum(logs[frame, at, row[at]] for at, frame in enumerate(times))
            + sum(logs[frame, np.searchsorted(times, frame, "right"), blank] for frame in range(frames))
            for times in itertools.combinations_with_replacement(range(frames), count)
        ]
        losses.append(-logsumexp(scores))
    return np.array(losses)
