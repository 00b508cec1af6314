"""Arithmetic that works alike on a Python number and on a NumPy array.

The grid and resize rules are written with it, so one copy of each serves a single shape,
without importing NumPy, and every image of a dataset at once.
"""

from typing import Any, Literal, TypeAlias

Numbers: TypeAlias = Any
"""A Python number or a NumPy array of them."""

Rounding: TypeAlias = Literal["ceil", "floor", "half-up", "half-even", "none"]


def choose(condition: Numbers, if_true: Numbers, if_false: Numbers) -> Numbers:
    """Elementwise `if_true if condition else if_false`, exactly, for finite values."""
    return if_true * condition + if_false * (1 - condition)


def smaller(a: Numbers, b: Numbers) -> Numbers:
    """Elementwise minimum."""
    return choose(a <= b, a, b)


def larger(a: Numbers, b: Numbers) -> Numbers:
    """Elementwise maximum."""
    return choose(a >= b, a, b)


def rounded(value: Numbers, rule: Rounding) -> Numbers:
    """`value` made whole by `rule`, though still a float."""
    match rule:
        case "none":
            return value
        case "floor":
            return value // 1
        case "ceil":
            return -(-value // 1)
        case "half-up":
            return (value + 0.5) // 1
        case "half-even":
            up = rounded(value, "half-up")
            return up - (up - value == 0.5) * (up % 2)


def round_up_to(value: Numbers, multiple: int) -> Numbers:
    """The first multiple of `multiple` at or above `value`."""
    return -(-value // multiple) * multiple
