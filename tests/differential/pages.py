"""The random models as pages: what counts as a fault in a derivation."""

from __future__ import annotations

import re
import traceback

from bayessym.derivation import Derivation
from bayessym.writing.page import Equation, Paragraph

from .cases import generate

BROKEN = re.compile(r"None|\{\w+\}|\(\)| [,.]|[,.] ?[,.]|\bnan\b|\bslot\b|zoo")


def source_of(seed: int) -> str:
    case = generate(seed)
    return "\n".join([case.model.text.rstrip(), *(f"ask {question.text}" for _, question in case.questions)])


def faults_in(derivation: Derivation) -> list[str]:
    """List the lines that failed their check, and the sentences that are broken or that lead to nothing."""
    faults = ["".join(traceback.format_exception(error, limit=-2)[-2:]) for error in derivation.worked.set_aside]
    blocks = derivation.pages()[0].blocks
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        if isinstance(block, Paragraph):
            prose = "".join(run if isinstance(run, str) else "x" for run in block.runs).partition("The reason is")[0]
            is_left_open = not prose.rstrip().endswith((".", ")")) and isinstance(following, Paragraph | None)
            if BROKEN.search(prose) or is_left_open:
                faults.append(f"broken sentence: {prose}")
        elif isinstance(block, Equation) and (not block.lines or re.search("slot|NaN|Implicit", str(block))):
            faults.append(f"broken display: {block}")
    return faults
