"""One rule for a column or array that is not read.

It is named in a note, unless its name suggests that it changes the answer. Then it is refused.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from stablerep.exceptions import InputError
from stablerep.tables import column_name, some


class Suspect(NamedTuple):
    """Names that may stand for something which is read under another name."""

    pattern: str  # for a whole name, in lower case with underscores
    meaning: str  # completes "Name it `proper` if it holds …"
    proper: str  # where the file has this too, the suspect is only an extra

    def refusal(self, name: str) -> str:
        return (
            f"`{name}` is ambiguous, and may change the answer. Name it `{self.proper}` if it "
            f"holds {self.meaning}. Otherwise remove it."
        )


ENDINGS = (
    r"(.*_)?(dones?|terminals?|terminat(e|ed|eds|es|ions?)|is_last|ended|absorbing)"
    r"(_(float|flags?|masks?|states?|no_max))?"
)
_ENDS = r"(is_|episode_)?(ends?|final|finished|game_?over)|end_of_episode"
_WEIGHTS = (
    r"((sample|row|importance|is|per|visit)_)?(weights?|counts?)"
    r"|freq(uency|uencies|s)?|visits|multiplicity"
)
_STEPS = r"n_?steps?|intervals?|durations?|(.*_)?(discounts?|gammas?)(_(factors?|masks?|n))?"

VAGUE_ENDING = Suspect(
    f"{ENDINGS}|{_ENDS}",
    "true where the episode really ended, which stops bootstrapping, or `truncated` if it was "
    "only cut short",
    "terminated",
)
IN_TABLES = (
    VAGUE_ENDING,
    Suspect(
        r"p|pr|(trans(ition)?_)?(probs?|probas?|probabilit(y|ies)|chances?)",
        "the chance of the next state, or `propensity` if the chance of the logged action",
        "probability",
    ),
    Suspect(_WEIGHTS, "how often each row occurred", "count"),
)
IN_BATCHES = (
    VAGUE_ENDING,
    Suspect(r"rewards|rews?|r", "the reward of each row", "reward"),
    Suspect(
        rf"{_WEIGHTS}|w|xi|rhos?|(importance|is)_ratios?|priorit(y|ies)|probs?|probabilit(y|ies)",
        "how much each row counts in the update",
        "weight",
    ),
    Suspect(r"episodes", "the episode of each row", "episode"),
    Suspect(
        rf"{_STEPS}|continuations|(bad|valid|next|bootstrap)_masks?",
        "the factor by which each row's discount is multiplied (for n steps, give γ^(n−1))",
        "continuation",
    ),
)
IN_MODELS = (
    Suspect(r"(target_)?(policy|pi)|target", "the target policy, (S, A)", "pi"),
    Suspect(
        r"d|mu|weights?|data(_dist(ribution)?)?|behaviou?r(_policy)?|pi_b",
        "the share of data on each pair, (S, A)",
        "xi",
    ),
    Suspect(
        r"(init(ial)?|start(ing)?)(_states?)?(_dist(rib(ution)?)?)?|isd|(p|d|mu|rho|s)_?0",
        "the chance of starting in each state, (S,)",
        "start",
    ),
    Suspect(ENDINGS, "the chance that each pair ends the episode, (S, A)", "termination"),
    Suspect(r"beta|(discounts?|gammas?)(_(factor|rate))?", "the discount, one number", "gamma"),
    Suspect(
        r"(.*_)?masks?|(available|valid|legal|feasible|allowed)(_actions)?",
        "true for each action that can be taken, (S, A)",
        "available",
    ),
)


def unread_notes(
    path: Path, kind: str, unread: Sequence[str], read: Collection[str], suspects: Sequence[Suspect]
) -> list[str]:
    """Return the note on the `unread` columns or arrays, or refuse one that is suspect."""
    for name in unread:
        for suspect in suspects:
            if suspect.proper not in read and re.fullmatch(suspect.pattern, column_name(name)):
                raise InputError(f"{path}: {suspect.refusal(name)}")
    return [f"{path}: ignored {some(unread, kind, None)}."] if unread else []
