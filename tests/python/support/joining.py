"""Helpers for the tests of joins."""

from annfeed._inputs import join


def count_joined_inputs(monkeypatch):
    """Return a list that gains the number of inputs of each whole join."""
    counts, make = [], join.Joined

    def counting(inputs, *arguments):
        counts.append(len(inputs))
        return make(inputs, *arguments)

    monkeypatch.setattr(join, "Joined", counting)
    return counts
