"""Size limits. Each is checked before the memory that it guards is allocated."""

from stablerep.exceptions import InputError

PAIRS = 5_000_000
DENSE_PAIRS = 12_000
FRONT = 12_000  # the order of the largest dense block in sparse LU factors
COLUMNS = 4_096
SPARSE_COLUMNS = 16_384  # judged by certificates, which need one d × d matrix: 2.1 GB
DENSIFIED_ENTRIES = 50_000_000  # of sparse features, for the few uses that need them dense
BOOTSTRAP_COLUMNS = 1_024  # the bootstrap keeps 64 blocks of (2d)² numbers each
Q_LEARNING_ENTRIES = 100_000_000  # of next_phi (N, A, d), which is searched in memory
TRACE_ENTRIES = 10_000_000  # streams × d, all of which every sampled update rewrites
TRACED_ENTRIES = 100_000_000  # steps of an episode that a trace can span × rows of the features
RUN_COLUMNS = 2_048  # weights that a run updates; TDC has two for each feature
RUN_ENTRIES = 150_000_000  # of the transitions' features; a run holds about four copies
ARRAY_ENTRIES = 300_000_000  # of any one array held in memory: 2.4 GB in float64
CSV_BYTES = 500_000_000
MAP_BYTES = 4_000_000
SPEC_BYTES = 1_000_000
SWEEP_RUNS = 256


def require(what: str, size: int, limit: int, remedy: str) -> None:
    """Refuse a size that is past its limit."""
    if size > limit:
        raise InputError(f"{what}: {size:,} is past the limit of {limit:,}. {remedy}")


def require_columns(width: int, sparse: bool) -> None:
    remedy = "" if sparse else f" Sparse features may have {SPARSE_COLUMNS:,}."
    require(
        "columns of phi", width, SPARSE_COLUMNS if sparse else COLUMNS, f"Is it transposed?{remedy}"
    )


def require_basis(pairs: int, d: int) -> None:
    """Refuse too many features of so many pairs. No basis has more columns than rows."""
    require("d", min(d, pairs), COLUMNS, "Ask for fewer features.")
    require("n × d", pairs * min(d, pairs), ARRAY_ENTRIES, "Ask for fewer features.")
