"""A short log, and the reading of a feature table."""

from pathlib import Path

from stablerep import load_problem
from stablerep.readers.feature_files import read_features
from stablerep.settings import ProblemSettings

SHORT = "state,action,reward,next_state,terminated\na,left,-1,b,false\nb,right,-1,end,true\n"


def short_log(tmp_path, text=SHORT, **keys):
    (tmp_path / "log.csv").write_text(text)
    return load_problem(tmp_path / "log.csv", **{"discount": 0.9, "target": {"epsilon": 0}} | keys)


def with_column(name, *cells, text=SHORT):
    return "".join(f"{a},{b}\n" for a, b in zip(text.split(), (name, *cells), strict=True))


def read_file(path, problem, **keys):
    notes = []
    phi = read_features(path, problem, ProblemSettings(**keys), notes.append)[0]
    return phi.tolist(), " ".join(notes)


def read_table(tmp_path, text, problem=None, **keys):
    (tmp_path / "phi.csv").write_text(text)
    return read_file(tmp_path / "phi.csv", problem or load_problem("tsitsiklis-van-roy"), **keys)


def _writer(suffix, write):
    def saved(frame, folder):
        write(frame, path := Path(folder, f"table.{suffix}"))
        return path

    return saved


# Each saves a DataFrame in a folder, and returns the file's path.
WRITERS = {
    suffix: _writer(suffix, write)
    for suffix, write in {
        "csv": lambda frame, path: frame.to_csv(path, index=False),
        "tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t"),
        "parquet": lambda frame, path: frame.to_parquet(path),
        "xlsx": lambda frame, path: frame.to_excel(path, index=False),
        "jsonl": lambda frame, path: frame.to_json(
            path, orient="records", lines=True, date_format="iso"
        ),
    }.items()
}


def log_file(folder, text):
    """Write a log whose lines are separated by ' / '."""
    (path := Path(folder, "log.csv")).write_text(text.replace(" / ", "\n") + "\n")
    return path
