"""Keeps torch's loader from running code that comes with a `.pt2` file.

Torch trusts the file: it unpickles records, loads libraries, evaluates expressions, imports modules
and pastes names into Python source. So torch never sees the file. It gets a new archive, with only
the raw weights and a graph in which every string has passed an allow-list.
"""

from leafpool_server.models.pt2.archive import sanitized

__all__ = ["sanitized"]
