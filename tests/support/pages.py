"""The code blocks of the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return found
