"""Inference for format-1 `motion` models: a running background, and boosted trees.

Stored trees depend on every feature value and association here, so the arithmetic must not change.
"""
