"""What the formats share: how a chain or a table is cut into rows that fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bayessym.writing.page import Block, Equation, Grid, Line, Run, Statements
from bayessym.writing.width import BREAK, unbroken, width, wrap

NUMBER_ROOM, REASON_ROOM = 28.0, 80.0


@dataclass
class Row:
    """One printed line. `pieces` are relations and formulas, and the first relation is the one that is aligned."""

    left: str
    pieces: list[tuple[str, str, bool]]  # the relation, the formula, and whether it is boxed
    reason: Sequence[Run] = ()
    number: int | None = None
    hanging: bool = False  # it goes on from the line above
    apart: bool = False  # it starts a new chain


def _lines(relation: str, tex: str, boxed: bool, room: float) -> Iterator[Row]:
    first, *rest = wrap(tex, room - (20 if boxed else 14))
    if boxed and rest:  # one box around all of it
        yield Row(
            "", [(relation, "\\begin{aligned} &" + " \\\\ &\\quad {}".join([first, *rest]) + " \\end{aligned}", True)]
        )
        return
    yield Row("", [(relation, first, boxed)])
    yield from (Row("", [("", "{}" + more, False)], hanging=True) for more in rest)


def _one_box(lines: list[Line], room: float) -> list[Line]:
    """An exact answer and its decimal share a box, where they fit on a line."""
    if len(lines) < 2 or not (lines[-2].boxed and lines[-1].boxed):
        return lines
    exact, decimal = lines[-2:]
    both = f"{exact.tex} {decimal.relation} {decimal.tex}"
    return [*lines[:-2], replace(exact, tex=both)] if width(both) < room - 22 else lines


def laid_out(blocks: Sequence[Block], room: float) -> Iterator[Block | list[Row]]:
    """Yield the blocks, with each chain as its rows. Equations that follow one another are aligned together."""
    rows: list[Row] = []
    for block in [*blocks, None]:
        new = chain_rows(block, room) if isinstance(block, Equation) else []
        both = rows + new
        wide = max((width(r.left) for r in both), default=0) + max((width(right_side(r)) for r in both), default=0)
        if rows and not (new and new[0].left and rows[0].left and wide <= room - NUMBER_ROOM):
            yield rows
            rows = []
        rows += [replace(new[0], apart=bool(rows)), *new[1:]] if new else []
        if not new and block is not None:
            yield from statement_rows(block, room) if isinstance(block, Statements) else [block]


def chain_rows(chain: Equation, room: float) -> list[Row]:
    """Short steps with no reason share a line. A long left side gets a line of its own."""
    head, lines = Line("", chain.left), chain.lines or [Line("=", chain.left)]
    room -= NUMBER_ROOM
    left = width(head.tex)
    alone = (
        left > 0.42 * room
        or left > 50
        and any(len(wrap(l.tex, room - left - 20)) > len(wrap(l.tex, room - 30)) for l in lines)
    )
    rows = (
        [Row("", [("", part, False)], hanging=j > 0) for j, part in enumerate(wrap(head.tex, room - 20))]
        if alone
        else []
    )
    space, used = room - (10 if alone else left), room
    before: Line = head
    for line in _one_box(lines, space):
        relation, size = line.relation, width(line.tex) + 14 + 7 * line.boxed
        if before is not head and not line.reason and not rows[-1].reason and used + size <= space:
            rows[-1].pieces.append((relation, unbroken(line.tex), line.boxed))
            used += size
        else:
            made = list(_lines(relation, line.tex, line.boxed, space))
            made[-1].reason, used = line.reason, size if len(made) == 1 and size <= space else room
            rows += made
        before = line
    if not alone:
        rows[0].left = unbroken(head.tex)
    if chain.after and used + width(chain.after) + REASON_ROOM * bool(rows[-1].reason) > space and BREAK in chain.after:
        rows[-1].pieces.append(("", ",", False))
        rows += [
            Row("", [("", part, False)], hanging=True) for part in wrap(chain.after.partition("\\quad")[2], space - 30)
        ]
    elif chain.after:
        rows[-1].pieces.append(("", unbroken(chain.after), False))
    rows[-1].number = chain.number
    return rows


def statement_rows(block: Statements, room: float) -> list[list[Row]]:
    """Return groups of aligned rows. A statement with a long left side is a group by itself."""
    groups: list[list[Row]] = [[]]
    widest = max((width(left) for left, _, _ in block.rows if width(left) < 0.4 * room), default=0.0)
    for left, relation, right in block.rows:
        own = width(left) > widest or width(right) > room - widest - 14 and len(wrap(right, room - widest - 14)) == 1
        if own and width(left) + min(width(right), 200) > room - 14:
            rows = [Row("", [("", part, False)]) for part in wrap(left, room - 20)] + list(
                _lines(relation, right, False, room - 10)
            )
        else:
            rows = list(_lines(relation, right, False, room - (width(left) if own else widest)))
            rows[0].left = unbroken(left)
        groups += [rows, []] if own else []
        groups[-1] += [] if own else rows
    return [group for group in groups if group]


def grid_parts(grid: Grid, room: float) -> list[list[list[str]]]:
    """Cut a wide table into parts that each repeat its first column."""
    rows = [[unbroken(cell) for cell in row] for row in grid.rows]
    sizes = [max(width(row[j]) for row in rows) + 10 for j in range(len(rows[0]))]
    parts, start = [], 1
    while start < len(sizes):
        stop = start + 1
        while stop < len(sizes) and sizes[0] + sum(sizes[start : stop + 1]) <= room - 10:
            stop += 1
        parts.append([[row[0], *row[start:stop]] for row in rows])
        start = stop
    return parts


def array(rows: Sequence[Sequence[str]], grid: Grid) -> str:
    head, *body = (" & ".join(row) for row in rows)
    body[-1] = "\\hline " * grid.has_totals + body[-1]
    gap = " \\\\[3pt]\n  " if any("\\frac" in row for row in body) else " \\\\[1pt]\n  "
    aligns = "c|" + "c" * (len(rows[0]) - 1)
    tex = f"\\begin{{array}}{{{aligns}}}\n  {head} \\\\[1pt] \\hline\n  {gap.join(body)}\n\\end{{array}}"
    return f"\\boxed{{{tex}}}" if grid.boxed else tex


def right_side(row: Row) -> str:
    body = " ".join(
        f"{relation} \\boxed{{{tex}}}" if boxed else f"{relation} {tex}" for relation, tex, boxed in row.pieces
    )
    return ("\\qquad " if row.hanging else "") + body.strip()
