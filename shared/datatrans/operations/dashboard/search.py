"""Searching names. It is done here, since SQLite knows the letter case of ASCII only."""


def contains_words(search: str, *names: str) -> bool:
    """Whether each word of the search is part of some name, in any letter case."""
    text = "\n".join(names).casefold()
    return all(word in text for word in search.casefold().split())
