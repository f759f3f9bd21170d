"""`deep`: does `health` foresee that a network will diverge, and what prevents it?

Only training needs PyTorch and Gymnasium. The spec, the scores and the figures need neither.
"""

from stablerep.pipeline.stage import Plot, Stage
from stablerep.studies.deep import compute, figures
from stablerep.studies.deep.spec import DeepSpec

PLOTS = {
    "deep-warning": Plot(figures.warning, "deep"),
    "deep-remedies": Plot(figures.remedies, "deep"),
}
STAGE = Stage("deep", DeepSpec, compute.run, compute.TABLES, PLOTS)
