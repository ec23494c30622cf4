"""Synthetic tables whose relevant attributes are known."""

import numpy as np

import gran_gpu as gg


def select_attributes(*arguments, **options):
    return set(gg.reduct(*arguments, **options).attributes)


def draw_normal_table(seed, row_count, attribute_count):
    """Return independent normal attributes, and the generator that drew them."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(row_count, attribute_count)), rng


def draw_graded_table(row_count=300):
    """Return eight attributes, and three classes that attributes 4, 1 and 6 decide in order of strength."""
    X, rng = draw_normal_table(0, row_count, 8)
    return X, np.digitize(X[:, 4] + 0.8 * X[:, 1] + 0.6 * X[:, 6] + 0.2 * rng.normal(size=row_count), [-0.5, 0.8])


def draw_repeated_measures(jitter=0.0, signal=1.5):
    """Return ten rows for each of 60 subjects, each subject's class, and each row's subject.

    Attributes 0 to 3 only identify the subject, up to ``jitter``. Attribute 4 is noise, and 5 carries the ``signal``.
    """
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    y = rng.permutation(np.arange(60) % 2)[subjects]
    traits = rng.normal(size=(60, 4))[subjects] + jitter * rng.normal(size=(600, 4))
    return np.c_[traits, rng.normal(size=600), signal * y + rng.normal(size=600)], y, subjects
