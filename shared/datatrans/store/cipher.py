"""Encrypts what the store holds of jobs, because they contain passwords."""

import base64
import hashlib
import json
import os
import secrets
import tempfile
from contextlib import suppress
from typing import Any, Self

from cryptography.fernet import Fernet, InvalidToken

from datatrans.errors import UsageError
from datatrans.settings import Settings


class Cipher:
    def __init__(self, secret_key: str) -> None:
        self._fernet = Fernet(base64.urlsafe_b64encode(hashlib.sha256(secret_key.encode()).digest()))

    @classmethod
    def load(cls, settings: Settings) -> Self:
        """Use the given key, or the one in the home, which is made on first use."""
        home = settings.make_folder(settings.home)
        if settings.secret_key:
            return cls(settings.secret_key)
        path = home / "secret.key"
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=home) as new:
                new.write(secrets.token_urlsafe(32))
                new.flush()
                os.fsync(new.fileno())
                # Of processes that start together, one links its key and all read that one.
                with suppress(FileExistsError):
                    os.link(new.name, path)
        return cls(path.read_text().strip())

    def encrypt(self, value: Any) -> str:
        return self._fernet.encrypt(json.dumps(value).encode()).decode()

    def decrypt(self, token: str) -> Any:
        try:
            return json.loads(self._fernet.decrypt(token))
        except InvalidToken:
            raise UsageError(
                "The secret key is not the one that this store was made with. "
                "Set DATATRANS_SECRET_KEY to the same value in every process."
            ) from None
