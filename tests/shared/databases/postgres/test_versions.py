"""What only some versions of PostgreSQL have. `make versions` runs those that the system's server is too old for."""

from typing import NamedTuple

import pytest

from datatrans.databases.postgres.ddl.older_servers import describe_too_new
from datatrans.operations.inspection import plan_job
from tests.support.inline import make_job
from tests.support.schemas import ACTIONS, check_every_action, dump_schema
from tests.support.versions import IS_SYSTEM, SOURCE_VERSION, TARGET_VERSION


class Case(NamedTuple):
    since: int
    sql: str
    older: str | None = None
    """What is said of a target that is older than that."""
    fails_older: bool = False
    until: int = 99
    actions: tuple = ACTIONS
    has_same_dump: bool = True


KEPT = tuple(action for action in ACTIONS if action != "REPLACE")
T = "CREATE TABLE t (id int PRIMARY KEY, a int"
PARENT = "CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);"
HALVES = "CREATE TABLE {0}1 PARTITION OF {0} FOR VALUES FROM (0) TO (10); CREATE TABLE {0}2 PARTITION OF {0} FOR VALUES FROM (10) TO (20);"
CHILD = f"CREATE TABLE c (id int PRIMARY KEY, p int) PARTITION BY RANGE (id); {HALVES.format('c')}"
CASES = {
    "virtual column": Case(
        18,
        f"{T}, v int GENERATED ALWAYS AS (a * 2) VIRTUAL, s int GENERATED ALWAYS AS (a * 3) STORED); INSERT INTO t VALUES (1, 5)",
        "the virtual form",
    ),
    "NOT NULL NOT VALID": Case(
        18,
        f"{T}); INSERT INTO t VALUES (1, NULL), (2, 2); ALTER TABLE t ADD CONSTRAINT filled NOT NULL a NOT VALID",
    ),
    "NOT NULL NOT VALID, partitioned": Case(
        18,
        f"{CHILD} INSERT INTO c VALUES (1, NULL); ALTER TABLE c ADD CONSTRAINT filled NOT NULL p NOT VALID",
    ),
    "named NOT NULL": Case(
        18,
        f"{T} CONSTRAINT needed NOT NULL, b int, CONSTRAINT here NOT NULL b NO INHERIT); COMMENT ON CONSTRAINT needed ON t IS 'Always';"
        "INSERT INTO t VALUES (1, 1, 1)",
        "a name for NOT NULL",
    ),
    "NO INHERIT with a child": Case(
        18,
        f"{T}, CONSTRAINT here NOT NULL a NO INHERIT); CREATE TABLE c (PRIMARY KEY (id)) INHERITS (t); INSERT INTO c VALUES (2, NULL)",
        actions=KEPT,
        has_same_dump=False,
    ),
    "check NOT ENFORCED": Case(
        18, f"{T} CHECK (a > 0) NOT ENFORCED); INSERT INTO t VALUES (1, -1)", "NOT ENFORCED needs"
    ),
    "key NOT ENFORCED": Case(
        18,
        f"{PARENT} {T} REFERENCES p NOT ENFORCED); INSERT INTO t VALUES (1, 1), (2, 99)",
        "NOT ENFORCED needs",
    ),
    "own key NOT ENFORCED": Case(
        18, f"{T} REFERENCES t NOT ENFORCED); INSERT INTO t VALUES (1, 1), (2, 99)", "NOT ENFORCED needs"
    ),
    "key NOT ENFORCED, partitioned": Case(
        18,
        f"{PARENT} {CHILD} INSERT INTO c VALUES (11, 99); ALTER TABLE c ADD FOREIGN KEY (p) REFERENCES p NOT ENFORCED",
        "NOT ENFORCED needs",
    ),
    "key NOT VALID, partitioned": Case(
        18,
        f"{PARENT} {CHILD} INSERT INTO c VALUES (1, 1), (11, 99); ALTER TABLE c ADD FOREIGN KEY (p) REFERENCES p NOT VALID",
        "Its partitions get the key instead",
    ),
    "temporal keys": Case(
        18,
        """CREATE EXTENSION btree_gist SCHEMA public; CREATE TABLE p (id int, during daterange, PRIMARY KEY (id, during WITHOUT OVERLAPS));
        CREATE TABLE c (id int PRIMARY KEY, p int, during daterange, FOREIGN KEY (p, PERIOD during) REFERENCES p (id, PERIOD during));
        INSERT INTO p VALUES (1, '[2020-01-01,2021-01-01)'), (1, '[2021-01-01,2022-01-01)'); INSERT INTO c VALUES (1, 1, '[2020-06-01,2021-06-01)')""",
        "WITHOUT OVERLAPS needs",
        actions=ACTIONS if TARGET_VERSION >= 18 else ACTIONS[:3],
    ),
    "identity, partitioned": Case(
        14,
        f"CREATE TABLE c (n bigint GENERATED ALWAYS AS IDENTITY, id int PRIMARY KEY) PARTITION BY RANGE (id); {HALVES.format('c')}"
        "INSERT INTO c (id) VALUES (1), (11)",
    ),
    "keys to a partitioned table": Case(
        14,
        f"CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id); {HALVES.format('p')} {CHILD} ALTER TABLE c ADD FOREIGN KEY (p) REFERENCES p;"
        f"{T} REFERENCES p); INSERT INTO p VALUES (1), (12); INSERT INTO c VALUES (1, 12), (11, 1); INSERT INTO t VALUES (1, 1)",
    ),
    "builtin collation": Case(
        17,
        f"CREATE COLLATION u (provider = builtin, locale = 'C.UTF-8'); {T}, s text COLLATE u)",
        "provider = builtin needs",
        fails_older=True,
    ),
    "new collation": Case(17, f"{T}, s text COLLATE pg_c_utf8)", "lacks collation", fails_older=True),
    "NOT NULL domains": Case(
        14,
        "CREATE DOMAIN d AS int NOT NULL CHECK (VALUE > 0); CREATE DOMAIN e AS int CONSTRAINT needed NOT NULL;"
        f"{T}, b d, c e); INSERT INTO t VALUES (1, 1, 1, 1)",
    ),
    "NULLS NOT DISTINCT": Case(
        15,
        f"{T}, acl aclitem[], UNIQUE NULLS NOT DISTINCT (a)); ALTER TABLE t ALTER a SET STATISTICS 500; CREATE INDEX ON t ((a + 1));"
        "INSERT INTO t VALUES (1, NULL, '{postgres=r/postgres}')",
        "NULLs are equal",
    ),
    "negative scale": Case(15, f"{T}, n numeric(5, -2))", "needs PostgreSQL 15", fails_older=True),
    "infinite interval": Case(
        17,
        f"{T}, i interval); INSERT INTO t VALUES (1, 1, 'infinity'), (2, 1, '-infinity'), (3, 1, '1 day')",
        "infinite interval",
        fails_older=True,
    ),
    "infinite intervals in an array of a domain": Case(
        17,
        f"CREATE DOMAIN d AS interval; {T}, i d[]); INSERT INTO t VALUES (1, 1, '{{-infinity}}')",
        "infinite interval",
        fails_older=True,
    ),
    "finite interval": Case(14, f"{T}, i interval); INSERT INTO t VALUES (1, 1, '178000000 years -1 day')"),
    "unlogged, partitioned": Case(
        14,
        f"CREATE UNLOGGED TABLE c (id int PRIMARY KEY) PARTITION BY RANGE (id); {HALVES.format('c')} INSERT INTO c VALUES (1)",
        until=17,
    ),
    "exclusion, partitioned": Case(
        17,
        "CREATE TABLE t (r int4range, EXCLUDE USING gist (r WITH =)) PARTITION BY RANGE (r); CREATE TABLE t1 PARTITION OF t DEFAULT;"
        "INSERT INTO t VALUES ('[1,2)')",
        "EXCLUDE on a partitioned table",
        actions=ACTIONS[:3],
    ),
    "new function": Case(
        18, f"{T}, u uuid DEFAULT uuidv7()); INSERT INTO t VALUES (1)", "lacks function pg_catalog.uuidv7()"
    ),
    "new overload in a domain": Case(
        17,
        f"CREATE DOMAIN d AS int CHECK (VALUE < random(5, 9)); {T}, n d); INSERT INTO t VALUES (1, 1, 1)",
        "lacks function pg_catalog.random(",
    ),
    "IS JSON": Case(
        16, f"{T}, s text CHECK (s IS JSON)); INSERT INTO t VALUES (1, 1, '{{}}')", "IS JSON needs"
    ),
    "new option": Case(
        18, f"{T}) WITH (autovacuum_vacuum_max_threshold = 1000)", "autovacuum_vacuum_max_threshold needs"
    ),
    "inheritance": Case(
        14,
        f"{T} NOT NULL); CREATE TABLE c (x int, PRIMARY KEY (id)) INHERITS (t); INSERT INTO t VALUES (1, 1); INSERT INTO c VALUES (2, 2, 2)",
        actions=KEPT,
        has_same_dump=False,
    ),
    "a child that takes NULL": Case(
        14,
        f"{T} NOT NULL); CREATE TABLE c (PRIMARY KEY (id)) INHERITS (t); ALTER TABLE c ALTER a DROP NOT NULL; INSERT INTO c VALUES (2, 2)",
        until=17,
        actions=KEPT,
        has_same_dump=False,
    ),
    "large enough to rebuild indexes": Case(
        14,
        "CREATE TABLE t (id int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, a text NOT NULL, u int UNIQUE);"
        "INSERT INTO t SELECT n, md5(n::text), n FROM generate_series(1, 20000) n",
    ),
}
if IS_SYSTEM:
    CASES["ICU"] = Case(
        14,
        f"CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false); {T}, s text COLLATE blind)",
    )
    CASES["ICU rules"] = Case(
        16,
        f"CREATE COLLATION odd (provider = icu, locale = 'und', rules = '&b < a'); {T}, s text COLLATE odd)",
    )
CASES = {name: case for name, case in CASES.items() if case.since <= SOURCE_VERSION <= case.until}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_it_arrives_or_plan_says_that_the_target_is_too_old(source, target, copy, case):
    source.run(f"CREATE SCHEMA app; SET search_path = app, public; {case.sql}; RESET search_path")
    told = case.older if case.since > TARGET_VERSION else None
    planned = str(list(plan_job(make_job(source=source, target=target, schemas="app"))))
    assert told in planned if told else "needs PostgreSQL" not in planned
    if told and case.fails_older:
        copy(schemas="app", fails=told)
        assert not target.has_table("app.t")
        return
    assert (told or "") in str(check_every_action(source, target, copy, case.actions))
    keys = "SELECT count(*) > 0 FROM pg_constraint WHERE contype = 'f' AND pg_get_constraintdef(oid) !~ 'PERIOD|ENFORCED'"
    assert target.value(keys) == source.value(keys)
    if SOURCE_VERSION == TARGET_VERSION and case.has_same_dump:
        assert dump_schema(target, "--exclude-table=*.datatrans_*") == dump_schema(source)


def test_words_in_texts_and_names_are_not_taken_for_new_syntax():
    assert describe_too_new("""CHECK (("IS JSON" <> 'NOT ENFORCED'::text))""", 14) is None
    assert (
        describe_too_new("CHECK ((a IS JSON)) NOT ENFORCED", 15)
        == "NOT ENFORCED needs PostgreSQL 18, and the target is 15"
    )


def test_analyze_leaves_a_busy_child_alone_and_may_be_granted(source, target, copy):
    for database in (source, target):
        database.run("CREATE TABLE p (id int); CREATE TABLE c () INHERITS (p)")
    rights = "ALL" if TARGET_VERSION >= 17 else "SELECT, INSERT, TRUNCATE"
    loader = target.add_role(f"GRANT {rights} ON p, c TO {{role}}")
    with target.connect() as other, other.transaction():
        other.execute("LOCK TABLE c IN SHARE UPDATE EXCLUSIVE MODE")
        [loaded] = copy(
            target=loader, tables="public.p", table_action="TRUNCATE", outage_timeout="5s"
        ).transfers
    assert ("fresh statistics" in str(loaded.notes)) == (TARGET_VERSION < 17)
