"""Read the numbers back from a figure."""

import warnings

import numpy as np

import bayesglm as bg


def quick(formula, data, family="gaussian", **options):
    """A short fit, whose diagnostics are not the point."""
    settings = {"chains": 1, "draws": 300, "seed": 1, "cores": 1, "engine": "stanli"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bg.BayesGLMWarning)
        return bg.brm(formula, data, family, **settings | options)


def panel(figure, title):
    (ax,) = (ax for ax in figure.axes if ax.get_title() == title)
    return ax


def line(ax, label):
    (found,) = (each for each in ax.lines if each.get_label().startswith(label))
    return np.array(found.get_data(), dtype=float)


def collection(ax, label):
    (found,) = (each for each in ax.collections if each.get_label().startswith(label))
    return found


def points(ax, label):
    return np.array(collection(ax, label).get_offsets()).T


def ticks(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def heights(ax):
    return [bar.get_height() for bar in ax.patches]
