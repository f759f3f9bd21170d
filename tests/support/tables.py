"""A short log, and the reading of a feature table."""

from stablerep import load_problem
from stablerep.readers.feature_files import read_features

SHORT = "state,action,reward,next_state,terminated\na,left,-1,b,false\nb,right,-1,end,true\n"


def short_log(tmp_path, text=SHORT, **keys):
    (tmp_path / "log.csv").write_text(text)
    return load_problem(tmp_path / "log.csv", **{"discount": 0.9, "target": {"epsilon": 0}} | keys)


def with_column(name, *cells, text=SHORT):
    return "".join(f"{a},{b}\n" for a, b in zip(text.split(), (name, *cells), strict=True))


def read_table(tmp_path, text, problem=None):
    (tmp_path / "phi.csv").write_text(text)
    notes, problem = [], problem or load_problem("tsitsiklis-van-roy")
    return read_features(tmp_path / "phi.csv", problem, notes.append)[0].tolist(), " ".join(notes)
