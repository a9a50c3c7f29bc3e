"""Our own database. Each module beside this one keeps one noun, in functions that take a transaction."""

from datatrans.store.database import Db, Store, StoreUnavailableError

__all__ = ["Db", "Store", "StoreUnavailableError"]
