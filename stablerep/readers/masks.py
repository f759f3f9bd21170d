"""The masks of replay buffers: 1 where a row bootstraps, and 0 where its episode ended."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array
from stablerep.readers.unread import ENDINGS, MASKS, VAGUE_ENDING


def is_mask(name: str) -> bool:
    return bool(re.fullmatch(MASKS, name))


def witnesses(names: Iterable[str]) -> list[str]:
    """Return the names that mark endings, which can show that a mask is inverted."""
    names = [name for name in names if re.fullmatch(ENDINGS, name) and not is_mask(name)]
    return ["terminated"] if "terminated" in names else names


def mask_note(
    path: Path,
    chunks: Iterable[Mapping[str, Array]],
    place: Callable[[int], str],
    remedy: str,
    mapped: bool = False,
) -> str:
    """Check masks, and return a note on how they are read. Some code inverts them.

    Each chunk holds some rows of every mask, and of the `witnesses`. `place` names a row, and
    `remedy` says what to do about values other than 0 and 1.
    """
    rows, ended, flagged = 0, 0, set[str]()

    def require(good: Array, name: str, values: Array, why: str) -> None:
        if not good.all():
            row = int(good.argmin())
            raise InputError(f"{path}: `{name}` is {values[row]:g} at {place(rows + row)}{why}")

    for chunk in chunks:
        masks = {name: values for name, values in chunk.items() if is_mask(name)}
        name, mask = next(iter(masks.items()))
        for other, values in masks.items():
            require(np.isin(values, (0, 1)), other, values, f", not 0 or 1. {remedy}")
            require(values == mask, other, values, f", unlike `{name}`. Keep one of them.")
        for other in witnesses(chunk):
            # A `done` may be a time limit, where a mask rightly stays 1.
            stops, ends = mask == 0, chunk[other] != 0
            why = (
                f", which contradicts `{other}`. A mask is read as 0 where the episode ended and "
                "1 where it goes on. Invert it, or remove the one that is wrong."
            )
            require(stops == ends if other == "terminated" else ends | ~stops, name, mask, why)
            flagged |= {other} if ends.any() else set()
        rows, ended = rows + len(mask), ended + int(np.sum(mask == 0))
    if flagged and not ended:  # so the mask may be about something else, such as padding
        raise InputError(f"{path}: {VAGUE_ENDING.refusal(min(flagged), mapped)}")
    return (
        f"{path}: `{name}` is read as continuation, 1 where a row bootstraps and 0 where its "
        f"episode ended, so {100 * ended / rows:.3g}% of rows end. If 1 marks an ending instead, "
        "name it `terminated`."
    )
