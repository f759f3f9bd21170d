"""`deep`: does `health` foresee that a network will diverge, and what prevents it?

Only training needs PyTorch and Gymnasium. The spec, the scores and the figures need neither.
"""

from stablerep.experiments.deep import compute, figures
from stablerep.experiments.deep.spec import DeepSpec
from stablerep.pipeline.stage import Plot, Stage

PLOTS = {
    "deep-warning": Plot(figures.warning, folder="deep"),
    "deep-remedies": Plot(figures.remedies, folder="deep"),
}
STAGE = Stage("deep", DeepSpec, compute.run, compute.TABLES, PLOTS)
