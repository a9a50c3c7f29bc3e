"""Celery lets its own variables, such as CELERY_BROKER_URL, override any setting. They are meant for other programs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_hidden: dict[str, str] = {}


def hide_celery_variables() -> None:
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        _hidden[name] = os.environ.pop(name)


@contextmanager
def restoring_celery_variables() -> Iterator[None]:
    """Users' own code in this process gets them back, since it may be such a program."""
    os.environ.update(_hidden)
    try:
        yield
    finally:
        for name in _hidden:
            os.environ.pop(name, None)
