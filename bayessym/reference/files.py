"""Reference files."""

from __future__ import annotations

import json
from typing import Any


def reference_json(post: Any) -> str:
    return (
        json.dumps(
            {"format": 1, "answers": [answer.as_json() for answer in post.answers()]}, ensure_ascii=False, indent=1
        )
        + "\n"
    )
