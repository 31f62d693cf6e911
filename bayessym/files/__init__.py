"""Reading and writing files: text in the common encodings, tables as people save them, and whole writes."""

from bayessym.files.disk import decode, read_bytes, write_together, write_whole, writing
from bayessym.files.sheets import Sheet, folded
from bayessym.files.table_finding import read_sheet

__all__ = ["Sheet", "decode", "folded", "read_bytes", "read_sheet", "write_together", "write_whole", "writing"]
