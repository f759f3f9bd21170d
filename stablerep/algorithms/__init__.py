"""One file for each algorithm, and the table of their names."""

from stablerep.algorithms import fqe, td
from stablerep.algorithms.finding import Algorithm

ALGORITHMS = {
    "td": Algorithm(
        "TD(0)",
        "expected updates on fixed features; not Adam, max-backups or a moving network.",
        td.td,
    ),
    "fqe": Algorithm(
        "Fitted Q",
        "exact least-squares fits on fixed features; not max-backups or a moving network.",
        fqe.fqe,
    ),
}
