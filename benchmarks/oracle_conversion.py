"""How fast rows that were fetched from Oracle become COPY data for PostgreSQL.

    python benchmarks/oracle_conversion.py [ROWS]

It times datatrans's own share of a transfer, in CPU seconds of one thread: decoding, checking each value
against the target's type, and escaping. It needs no server, and leaves out the driver's fetch.
"""

import random
import statistics
import sys
import time

from datatrans.databases.oracle.catalog.types import to_portable_type as from_oracle
from datatrans.databases.oracle.rows.fetch import Decoder
from datatrans.databases.portable.column_mapping import ColumnMapping
from datatrans.databases.portable.table import Column
from datatrans.databases.postgres.catalog.types import BaseType
from datatrans.databases.postgres.portable.rows import encode_batch
from datatrans.databases.postgres.portable.types import choose_type
from datatrans.databases.postgres.portable.types import to_portable_type as from_postgres

ROUNDS = 5
NAMES = ["Kim Min-jun", "이서연", "O'Brien", "박지훈", "Müller", "Nakamura Yui"]
chance = random.Random(6)


def make_time(digits):
    day = f"{chance.randint(1990, 2030)}-{chance.randint(1, 12):02d}-{chance.randint(1, 28):02d}"
    fraction = f".{chance.randrange(10**digits):0{digits}d}" if digits else ""
    return f"{day} {chance.randrange(24):02d}:{chance.randrange(60):02d}:07{fraction} AD"


def make_note():
    return " ".join(chance.choices(NAMES, k=6)) + chance.choice(["", "", "", "\n\tC:\\notes"])


# The type, its precision and scale or length, the share of NULLs, and a value as the driver fetches it.
COLUMNS = [
    ("NUMBER", 10, 0, 0, lambda: str(chance.randrange(10**10))),
    ("NUMBER", 4, 0, 0.1, lambda: str(chance.randrange(10**4))),
    ("NUMBER", 12, 2, 0.1, lambda: f"{chance.random() * 1e6:.2f}"),
    ("NUMBER", None, None, 0.1, lambda: f"0.{chance.getrandbits(120)}"),
    ("BINARY_DOUBLE", None, None, 0.1, chance.random),
    ("VARCHAR2", None, 40, 0, lambda: chance.choice(NAMES)),
    ("VARCHAR2", None, 400, 0.3, make_note),
    ("CHAR", None, 1, 0, lambda: chance.choice("YN")),
    ("DATE", None, None, 0, lambda: make_time(0)),
    ("TIMESTAMP(6)", None, 6, 0.1, lambda: make_time(6)),
    ("TIMESTAMP(6) WITH TIME ZONE", None, 6, 0.1, lambda: make_time(6)),
    ("RAW", None, 16, 0.1, lambda: chance.randbytes(16)),
]


def pair_columns():
    sources, targets = [], []
    for number, (name, precision, size, _, _) in enumerate(COLUMNS):
        sizes = dict.fromkeys(("data_scale", "data_length", "char_length"), size)
        type_ = from_oracle(
            {"data_type": name, "data_precision": precision, "char_used": "B", **sizes}, "AL32UTF8"
        )
        sources.append(Column(f"C{number}", type_))
        targets.append(Column(f"c{number}", from_postgres(BaseType(choose_type(type_), is_array=False))))
    return ColumnMapping.by_name(sources, targets, str.lower, ())


def main(wanted):
    column_mapping = pair_columns()
    decoder = Decoder(column_mapping.sources)
    fetches = [
        [
            tuple(None if chance.random() < nulls else make() for _, _, _, nulls, make in COLUMNS)
            for _ in range(decoder.rows_per_fetch)
        ]
        for _ in range(max(1, wanted // decoder.rows_per_fetch))
    ]
    rates = []
    for _ in range(ROUNDS):
        rows = size = 0
        start = time.process_time()
        for fetched in fetches:
            for batch in decoder.decode(fetched):
                size += len(encode_batch(column_mapping.adapt(batch), column_mapping.targets))
                rows += batch.rows
        rates.append(rows / (time.process_time() - start))
    print(f"{rows:,} rows of {len(COLUMNS)} columns, {size / rows:.0f} bytes each as COPY text")
    print(
        f"{statistics.median(rates):,.0f} rows a CPU second (median of {ROUNDS}, {min(rates):,.0f} to {max(rates):,.0f})"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200_000)
