"""One rule for the columns of a table and the arrays of a file: ours, ignored or unknown.

An unknown one is skipped if it holds plain text or dates, and refused if it holds anything else.
"""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from stablerep.exceptions import InputError, some
from stablerep.linalg.arrays import Array
from stablerep.settings import ProblemSettings, setting

# One number under one of these names is γ itself.
DISCOUNTS = ("discount", "discounts", "gamma")
# These are 1 where a row bootstraps, and 0 where its episode ended.
MASKS = ("mask", "masks", "not_done", "not_dones", "nonterminal", *DISCOUNTS)
# These may mark a time limit too, so they are ours only beside `terminated` or a mask.
DONES = ("done", "dones", "terminal", "terminals")
WHICH_END = (
    "may mark real endings, which stop bootstrapping and which we call `terminated`, or time "
    "limits, which we call `truncated`."
)


def column_name(cell: object) -> str:
    """Return `next_state` for 'Next State', 'next-state' and 'nextState'."""
    # numpy.savetxt puts '#' before a header, and a file that was appended keeps its BOM.
    name = re.sub(r"^\ufeff?(# ?(?=\w))?", "", str(cell).strip())
    return re.sub(r"[\s_-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).lower()


def ignoring(names: list[str], keyword: bool = True) -> str:
    """Return the flags, and the keyword, that leave out these columns or arrays."""
    flags = " ".join(f"--ignore {shlex.quote(name)}" for name in names)
    return flags + f" (in Python or a spec, ignore={names})" * keyword


@dataclass(frozen=True)
class Schema:
    """The names that one kind of file has, and what the user's settings say of the others."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    settings: ProblemSettings = field(default_factory=ProblemSettings)
    shared: Collection[str] = ()  # names that `columns` may map for another file only
    mappable: bool = True  # whether `columns` applies
    advice: Mapping[str, str] = field(default_factory=dict)  # what a file without this name needs
    vague: Mapping[str, str] = field(default_factory=dict)  # why these unknown names are refused

    @property
    def mapped(self) -> dict[str, list[str]]:
        """The user's headings for each of our names."""
        ours, given = (*self.required, *self.optional), self.settings.columns.items()
        return {name: [*map(column_name, theirs)] for name, theirs in given if name in ours}

    def places(self, names: Collection[str]) -> dict[str, list[str]]:
        """Return the file's names for each of ours that it has."""
        mapped = {
            ours: theirs
            for ours, theirs in self.mapped.items()
            if ours not in self.shared or (ours not in names and {*theirs} <= {*names})
        }
        taken = {name for theirs in mapped.values() for name in theirs}
        required = {*map(str.lower, self.required)}
        free = {*names} - taken - ({*map(column_name, self.settings.ignore)} - required)
        own_names = {ours: [ours.lower()] for ours in (*self.required, *self.optional)}
        found = {ours: own for ours, own in own_names.items() if own[0] in free} | mapped
        vague = () if found.keys() & {"terminated", *MASKS} else DONES
        return {k: own for k, own in found.items() if k not in vague and {*own} <= {*names}}

    def used(self, names: Collection[str]) -> list[str]:
        return [name for theirs in self.places(names).values() for name in theirs]

    def unknown(self, names: Collection[str]) -> list[str]:
        """Return the names that are neither ours, nor ignored, nor replaced by a mapped one."""
        unread = map(column_name, (*self.settings.ignore, *self.places(names)))
        settled = {*self.used(names), *unread}
        return [name for name in names if name not in settled]

    def vet(
        self, path: Path, kind: str, names: Collection[str], holds_values: Callable[[str], bool]
    ) -> list[str]:
        """Return a note on what is not read, or refuse all that is missing or unknown at once."""
        places, used, faults = self.places(names), self.used(names), []
        wanted = {ours: [ours] for ours in self.required if ours not in places}
        wanted |= {ours: theirs for ours, theirs in self.mapped.items() if ours not in self.shared}
        if missing := [name for theirs in wanted.values() for name in theirs if name not in names]:
            found = ", ".join(names)[:300] or "none"
            faults.append(f"no {kind} {', '.join(missing)} (found: {found}).")
        vague = {name: WHICH_END for name in DONES if name in self.optional} | {**self.vague}
        vague = {name: vague[name] for name in self.unknown(names) if name in vague}
        strange = [name for name in self.unknown(names) if name not in vague and holds_values(name)]
        faults += [f"`{name}` {why}" for name, why in vague.items()]
        if strange:
            faults.append(
                f"{some(strange, kind, None)}: unknown, and may change the answer. To leave out "
                f"what does not, add {ignoring(strange, self.mappable)}."
            )
        if not faults:
            unread = [name for name in names if name not in used]
            return [f"{path}: ignored {some(unread, kind, None)}."] if unread else []
        example = {name: "YOURS" for name in missing if name in self.required}
        example |= {"terminated": min(dones)} if (dones := vague.keys() & DONES) else {}
        mapping = setting("columns", example or {"OURS": (*strange, *missing, *vague)[0]})
        how = f"map it with {mapping}" if self.mappable else "rename it"
        how += ". A state may be several, as in [x, y]" * ("state" in missing)
        free = [n for n in (*self.required, *self.optional) if n not in (*places, *DONES, *MASKS)]
        faults.append(f"If one is ours ({', '.join(free or places)}) under another name, {how}.")
        faults += [need for name, need in self.advice.items() if name not in places]
        raise InputError(f"{path}: " + "\n".join(faults))


def read_mask(
    path: Path, arrays: Mapping[str, Array], place: Callable[[int], str]
) -> tuple[Array | None, list[str]]:
    """Return the mask among a file's masks and endings, if any, and a note. Some code inverts it.

    Each array has one entry for each row, and `place` names a row.
    """
    masks = {name: values for name, values in arrays.items() if name in MASKS}
    name, mask = next(iter(masks.items()), ("", np.ones(1)))

    def require(good: Array, name: str, why: str) -> None:
        if not good.all():
            row = int(good.argmin())
            raise InputError(f"{path}: `{name}` is {masks[name][row]:g} at {place(row)}{why}")

    for other, values in masks.items():
        why = ", not 0 or 1, and so may or may not include γ. Give it without γ as `continuation`."
        require(np.isin(values, (0, 1)), other, why)
        require(values == mask, other, f", unlike `{name}`. Keep one of them.")
    why = "A mask is 0 where the episode ended, and 1 where it goes on. Invert it, or remove one."
    if masks and "terminated" in arrays:
        require(mask != arrays["terminated"], name, f", which contradicts `terminated`. {why}")
    for done in () if "terminated" in arrays else sorted(arrays.keys() & DONES):
        # At a time limit, a mask rightly stays 1. If it always does, it may be about padding.
        require((arrays[done] != 0) | (mask == 1), name, f", which contradicts `{done}`. {why}")
        if arrays[done].any() and mask.all():
            raise InputError(f"{path}: `{done}` {WHICH_END} Rename it.")
    if arrays.keys() <= {"mask", "masks"} and 0 < mask.mean() < 0.5:
        raise InputError(
            f"{path}: `{name}` is 0 in most rows, so it may be inverted. If 1 ends an episode, "
            "name it `terminated`. If 0 does, name it `not_done`."
        )
    note = (
        f"{path}: `{name}` is 0, which ends an episode, in {100 * np.mean(mask == 0):.3g}% of rows."
    )
    return (mask, [note]) if masks else (None, [])
