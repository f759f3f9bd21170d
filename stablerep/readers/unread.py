"""One rule for a column, array or file that is not read.

It is named in a note, unless its name suggests that it changes the answer. Then it is refused.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from stablerep.exceptions import InputError
from stablerep.readers.tables import column_name, some


class Suspect(NamedTuple):
    """Names that may stand for something which is read in another form."""

    pattern: str  # for the whole `stem` of a name
    advice: str
    settled_by: str = ""  # if the file has this too, the suspect can be ignored
    proper: str = ""  # our name for what it may hold

    def refusal(self, name: str, mapped: bool) -> str:
        """`mapped` tells whether `problem.columns` applies to the file."""
        hint = f" To rename it without editing, set problem.columns to {{{self.proper}: {name}}}."
        refusal = f"`{name}` is ambiguous, and may change the answer. {self.advice}."
        return f"{refusal} Otherwise remove it.{hint * bool(mapped and self.proper)}"


def misnamed(pattern: str, meaning: str, proper: str) -> Suspect:
    """Return the suspect for names that may mean what we call `proper`."""
    return Suspect(pattern, f"Name it `{proper}` if it holds {meaning}", proper, proper)


def stem(name: str) -> str:
    """Return `done` for 'Done?', 'done (y/n)', 'done_t' and 'batch_done'."""
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=.)[(\[].*", "", column_name(name))).strip("_")
    return re.sub(r"^(batch|mb|b)_|(_(t|tp1|batch|buf(fer)?|arr(ay)?|bool|float))+$", "", words)


# One number under one of these names is γ itself.
DISCOUNTS = ("discount", "discounts", "discount_factor", "gamma", "gammas")
# These are read: 1 where a row bootstraps, and 0 where its episode ended.
MASKS = (
    r"masks?|cont(inues?|inuation)?(_masks?)?|"
    r"(is_|next_?)?(no[nt]_?|un)(dones?|terminals?|terminated|ended|final)"
    r"(_(float|flags?|masks?|no_max))?|" + "|".join(DISCOUNTS)
)
ENDINGS = (
    r"(.*_)?(dones?|terminals?|terminat(e|ed|eds|es|ions?)|is_last|ended|absorbing)"
    r"(_(float|flags?|masks?|states?|no_max))?"
)
_ENDS = r"(is_|episode_)?(ends?|final|finished|(game_?)?over)|end_of_episode|terms?"
_CHANCES = r"(probs?|probas?|probabilit(y|ies)|chances?)"
_WEIGHTS = (
    r"((sampl(e|ing)|row|importance(_sampling)?|is|per|visit|transition)_)?(weights?|counts?)"
    r"|freq(uency|uencies|s)?|(n_|num_)?(visits|occurrences)|multiplicity"
)
_STEPS = r"n_?steps?|intervals?|durations?|(.*_)?(discounts?|gammas?)(_(factors?|masks?|n))?"
_TARGET = r"(target|eval(uation)?)_(policy|pi)|pi_(e|target|eval)"
_ALLOWED = r"(is_)?(available|valid|legal|feasible|allowed)"

# This is tried before the endings, since `not_done_yet` matches both and means the opposite of one.
_GOES_ON = Suspect(
    rf"(?!discount|gamma)({MASKS})|(.*_)?no[nt]_({ENDINGS}|last).*"
    r"|(is_)?alive|pcont(inues?)?|(should_)?bootstraps?",
    "Name it `not_done` if it is 1 where a row bootstraps and 0 where its episode ended",
    "terminated",
    "not_done",
)
VAGUE_ENDING = misnamed(
    f"{ENDINGS}|{_ENDS}",
    "true where the episode really ended, which stops bootstrapping, or `truncated` if it marks "
    "a time limit",
    "terminated",
)
IN_LOGS = (
    _GOES_ON,
    VAGUE_ENDING,
    misnamed(
        rf"((trans(ition)?|next(_state)?)_)?(pr?|{_CHANCES}|likelihood)|p_(next|trans).*",
        "the chance of the next state, or `propensity` if it holds that of the logged action",
        "probability",
    ),
    misnamed(_WEIGHTS, "how often each row occurred", "count"),
    misnamed("|".join(DISCOUNTS), "γ, or 0 where a row ends and 1 where it goes on", "discount"),
    Suspect(
        r"n_?steps?",
        "A table must hold single steps. To check n-step rows, save them as a batch of features, "
        "with `continuation`",
    ),
    Suspect(
        rf"({_TARGET})(_{_CHANCES})?|target_(action_)?{_CHANCES}",
        "If it holds the target policy, give that in problem.target.file",
        "policy file",
    ),
)
IN_EDGE_LISTS = (
    *IN_LOGS,
    Suspect(
        rf"{_ALLOWED}|action_masks?",
        "If it marks the actions that can be taken, leave out the rows of the others and drop it",
    ),
)
IN_STEPS = (
    *IN_LOGS,
    misnamed(r"(?!.*act).*next.*", "the state that each row leads to", "next_state"),
)
IN_BATCHES = (
    _GOES_ON,
    VAGUE_ENDING,
    misnamed(r"rewards?|rews?|r", "the reward of each row", "reward"),
    misnamed(
        rf"{_WEIGHTS}|w|xi|rhos?|((importance|is)_)?ratios?|importances?|priorit(y|ies)"
        rf"|{_CHANCES}",
        "how much each row counts in the update",
        "weight",
    ),
    Suspect(
        r"(is_)?(valids?|filled|pad(ded|ding)?)(_masks?)?|loss_masks?",
        "If it tells real rows from padding, give a `weight`: 1 for real rows, 0 for padding",
        "weight",
    ),
    misnamed(r"episodes", "the episode of each row", "episode"),
    misnamed(
        rf"{_STEPS}|continuations|(bad|next|bootstrap)_masks?",
        "the factor by which each row's discount is multiplied (for n steps, give γ^(n−1))",
        "continuation",
    ),
)
IN_MODELS = (
    misnamed(rf"policy|pi|target|{_TARGET}", "the target policy, (S, A)", "pi"),
    misnamed(
        r"d|(d_)?mu|weights?|(data|state|stationary)_dist(ribution)?|data"
        r"|d_b",
        "the share of data on each pair, (S, A), or `behaviour` if it is the behaviour policy",
        "xi",
    ),
    misnamed(r"behaviou?r(_policy)?|pi_b", "the policy that collects the data", "behaviour"),
    misnamed(
        rf"(init(ial)?|start(ing)?)(_states?)?(_(dist(rib(ution)?)?|{_CHANCES}))?"
        r"|isd|(p|d|mu|rho|s)_?0",
        "the chance of starting in each state, (S,)",
        "start",
    ),
    misnamed(
        rf"{ENDINGS}|({_ENDS})(_states?)?",
        "the chance that each pair ends the episode, (S, A)",
        "termination",
    ),
    misnamed(r"beta|(discounts?|gammas?)(_(factor|rate))?", "the discount, one number", "gamma"),
    misnamed(
        rf"(.*_)?masks?|{_ALLOWED}(_actions)?",
        "true for each action that can be taken, (S, A)",
        "available",
    ),
    Suspect(
        r"(s|a|state|action)_ind(ices|ex)",
        "If it says which pair each row of P belongs to, give P and r a row for every pair "
        "instead, in the order s·A + a and with r = -inf where there is no such action",
    ),
    Suspect("layout", "If it gives the order of P's axes, set problem.layout to it", "layout"),
)


def unread_notes(
    path: Path,
    kind: str,
    unread: Sequence[str],
    read: Collection[str],
    suspects: Sequence[Suspect],
    mapped: bool = False,
) -> list[str]:
    """Return the note on the `unread` columns or arrays, or refuse one that is suspect."""
    for name in unread:
        for suspect in suspects:
            if suspect.settled_by not in read and re.fullmatch(suspect.pattern, stem(name)):
                raise InputError(f"{path}: {suspect.refusal(name, mapped)}")
    return [f"{path}: ignored {some(unread, kind, None)}."] if unread else []


def unread_file_notes(path: Path, arrays: Collection[str], wanted: str) -> list[str]:
    """Return the note on a folder's files that are not among its `arrays`, in any format.

    One whose name matches the pattern `wanted` is refused.
    """
    files = sorted(path.iterdir()) if path.is_dir() else []
    others = [f for f in files if f.is_file() and f.stem not in arrays and f.name[0] != "."]
    for file in others:
        if re.fullmatch(wanted, column_name(file.stem)) and file.stat().st_size:  # not a marker
            raise InputError(
                f"{file} may change the answer, but only NumPy's files are read from a folder. "
                f"Save it as {file.stem}.npy, or move it out."
            )
    return unread_notes(path, "file", [file.name for file in others], (), ())
