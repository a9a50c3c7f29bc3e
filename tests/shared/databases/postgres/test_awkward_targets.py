"""Targets that differ from the source in ways that could do harm in silence."""

import pytest

from tests.support.schemas import dump_schema

YEARS = "CREATE TABLE p (y int) PARTITION BY LIST (y); CREATE TABLE {0}1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE {0}2 PARTITION OF p FOR VALUES IN (2)"


def notes(result):
    return "; ".join(note for transfer in result.transfers for note in transfer.notes)


def test_an_excluded_partition_keeps_its_rows_under_another_name(source, target, copy):
    source.run(YEARS.format("p_") + "; INSERT INTO p VALUES (2)")
    target.run(YEARS.format("year_") + "; INSERT INTO p VALUES (1), (2), (2)")
    copy(exclude_tables="public.p_1", table_action="TRUNCATE", verify="checksum")
    assert target.column("TABLE p ORDER BY y") == [1, 2]


def test_a_partition_that_the_source_has_gained_is_created(source, target, copy):
    source.run(YEARS.format("p_") + "; CREATE INDEX ON p (y)")
    copy()
    source.run("CREATE TABLE p_3 PARTITION OF p FOR VALUES IN (3); INSERT INTO p VALUES (3)")
    copy(
        target=target.add_role("GRANT ALL ON p TO {role}"),
        table_action="TRUNCATE",
        fails="Add the partition",
        foreseen=False,
    )
    copy(table_action="TRUNCATE")
    assert target.column("TABLE p_3") == [3]
    assert dump_schema(target, "--no-acl") == dump_schema(source)


def test_merging_a_key_that_is_spelt_anew_changes_no_other_table(source, target, copy):
    for database, spelling in ((source, "Bob"), (target, "bob")):
        database.run(
            f"CREATE EXTENSION citext; CREATE TABLE t (k citext PRIMARY KEY); INSERT INTO t VALUES ('{spelling}')"
        )
    target.run(
        "CREATE TABLE other (k citext REFERENCES t ON UPDATE SET NULL); INSERT INTO other VALUES ('bob')"
    )
    copy(table_action="MERGE", verify="checksum")
    assert (target.column("TABLE t"), target.column("TABLE other")) == (["Bob"], ["bob"])


def test_merge_with_a_key_to_itself_and_a_unique_value_that_moves(source, target, copy):
    for database, rows in ((source, "('a', 'b', 2), ('b', NULL, 1)"), (target, "('a', NULL, 1)")):
        database.run(
            "CREATE EXTENSION ltree; CREATE TABLE t (id ltree PRIMARY KEY, boss ltree REFERENCES t, desk int UNIQUE)"
        )
        database.run(f"INSERT INTO t VALUES {rows}")
    copy(table_action="MERGE", verify="checksum")
    assert target.texts("t") == source.texts("t")


def test_replace_leaves_the_owner_and_the_application_their_privileges(source, target, copy):
    for database in (source, target):
        database.run("CREATE TABLE t (id serial)")
    target.run("GRANT USAGE ON SEQUENCE t_id_seq TO PUBLIC")
    owner = target.add_role(
        "ALTER TABLE t OWNER TO {role}",
        "GRANT CREATE ON SCHEMA public TO {role}",
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {role}",
    )
    copy(target=owner, table_action="REPLACE")
    copy(target=owner, table_action="TRUNCATE")
    assert target.value("SELECT has_sequence_privilege('public', 't_id_seq', 'USAGE')")


def test_a_table_that_the_run_reads_is_not_overwritten_by_another(source, copy):
    source.run("CREATE SCHEMA a; CREATE SCHEMA b; CREATE TABLE a.t (n int); CREATE TABLE b.t (n int)")
    assert copy(
        target=source, schemas="a,b", remap_schema="a:b,b:c", table_action="TRUNCATE", fails="onto b.t"
    ).refused


def test_a_column_that_the_target_generates_must_come_out_the_same(source, target, copy):
    source.run("CREATE TABLE t AS SELECT 1 AS a, 99 AS b")
    target.run("CREATE TABLE t (a int, b int GENERATED ALWAYS AS (a * 2) STORED)")
    copy(fails='column "b"', foreseen=False)
    source.run("UPDATE t SET b = 2")
    copy()


def test_rows_in_children_outside_the_run_are_not_passed_over_in_silence(source, target, copy):
    family = (
        "CREATE TABLE {0} (n int); CREATE TABLE {0}_child () INHERITS ({0}); INSERT INTO {0}_child VALUES (1)"
    )
    source.run(family.format("theirs") + "; CREATE TABLE ours AS SELECT 1 AS n")
    target.run(family.format("ours"))
    assert "rows of public.theirs_child" in notes(copy(tables="public.theirs"))
    copy(tables="public.ours", fails="has rows")
    assert "public.ours_child" in notes(copy(tables="public.ours", table_action="TRUNCATE"))


def test_sequences_outside_a_plain_default_are_positioned_or_listed(source, target, copy):
    source.run("""
        CREATE SEQUENCE invoices; CREATE TABLE t (n int, code text DEFAULT 'INV-' || nextval('invoices'));
        CREATE SEQUENCE owned OWNED BY t.n; SELECT setval('owned', 9)""")
    reader = source.add_role("GRANT SELECT ON t, owned TO {role}")
    assert "position of sequence public.invoices" in notes(copy(source=reader))
    assert target.value("SELECT nextval('owned')") == 10


def test_a_table_that_was_renamed_away_keeps_its_sequence_to_itself(source, target, copy):
    source.run("CREATE TABLE t (id serial PRIMARY KEY)")
    copy()
    target.run("ALTER TABLE t RENAME TO t_old")
    copy()
    target.run("DROP TABLE t_old")
    assert target.value("INSERT INTO t DEFAULT VALUES RETURNING id") == 1


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE EXTENSION earthdistance CASCADE; CREATE TABLE a.t (e earth); CREATE INDEX ON a.t USING gist (e)",
        "CREATE TYPE a.hue AS ENUM ('r'); CREATE TYPE b.hue AS ENUM ('r'); CREATE TABLE a.t (x a.hue, y b.hue)",
    ],
)
def test_an_object_that_is_needed_twice_is_created_once(source, target, copy, sql):
    source.run(f"CREATE SCHEMA a; CREATE SCHEMA b; {sql}")
    copy(schemas="a", remap_schema="a:dw,b:dw")
    assert target.has_table("dw.t")


def test_a_filter_that_reads_the_locked_target_fails_instead_of_waiting(source, copy):
    source.run("CREATE TABLE t AS SELECT 1 AS n; CREATE SCHEMA arc; CREATE TABLE arc.t (n int)")
    job = {"target": source, "remap_schema": "public:arc", "query": "public.t:n NOT IN (TABLE arc.t)"}
    copy(**job, fails="this load locks")
    for _ in range(2):
        copy(**job, table_action="APPEND")
    assert source.column("TABLE arc.t") == [1]


@pytest.mark.parametrize("constraint", ["CHECK (n > 5)", "FOREIGN KEY (n) REFERENCES parent"])
def test_old_rows_may_break_a_constraint_that_is_not_valid_at_both_ends(source, target, copy, constraint):
    for database in (source, target):
        database.run("CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE t AS SELECT 1 AS n")
    add = f"ALTER TABLE t ADD CONSTRAINT late {constraint} NOT VALID"
    target.run(add)
    copy(tables="public.t", table_action="TRUNCATE", fails="late", foreseen=False)
    source.run(add)
    copy(tables="public.t", table_action="TRUNCATE")
    assert dump_schema(target) == dump_schema(source)


def test_a_key_that_was_dropped_after_it_failed_stays_dropped(source, target, copy):
    source.run("CREATE TABLE parent AS SELECT 1 AS id; CREATE TABLE child AS SELECT 2 AS parent")
    target.run(
        "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (parent int CONSTRAINT k REFERENCES parent)"
    )
    copy(table_action="TRUNCATE", snapshot="table", fails="is not valid", foreseen=False)
    target.run("ALTER TABLE child DROP CONSTRAINT k")
    copy(table_action="TRUNCATE")
    assert target.column("SELECT conname FROM pg_constraint WHERE contype = 'f'") == []
