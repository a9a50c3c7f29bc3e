"""Our own database. Each module keeps one noun, in functions that take a transaction."""

from datatrans.store.connection import Store, wait_for_store
from datatrans.store.statements import Db

__all__ = ["Db", "Store", "wait_for_store"]
