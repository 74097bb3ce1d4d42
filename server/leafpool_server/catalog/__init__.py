"""The games and models that a server offers, by the names that requests use."""

from leafpool_server.catalog.catalog import Catalog

__all__ = ["Catalog"]
