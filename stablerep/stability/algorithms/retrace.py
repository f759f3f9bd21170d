"""Retrace(λ) (Munos et al., 2016): TD(λ) with each importance ratio cut at 1.

Its traces have a bounded variance and need no coverage, but they are shorter.
"""

from dataclasses import dataclass

from stablerep.stability.algorithms.td import TD


@dataclass(frozen=True)
class Retrace(TD):
    name = "retrace"
    label = "Retrace({trace:g})"
    truncated = True
