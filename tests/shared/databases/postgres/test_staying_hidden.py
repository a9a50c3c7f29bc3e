"""What a job has hidden stays hidden when the source moves."""

import re

import pytest

from datatrans.model.states import TaskKind
from datatrans.operations.inspection import plan_job, verify_job
from tests.support.inline import make_job

TWO = """
    CREATE TABLE t (id int PRIMARY KEY, email text, note text); INSERT INTO t VALUES (1, 'real', 'plain');
    CREATE TABLE o (id int PRIMARY KEY, email text)
"""
RULES = {
    "masked": {"remap_data": "public.*.email:md5(email)"},
    "excluded": {"exclude_columns": "public.*.email"},
}
FOLLOWING = {"table_action": "SYNC", "schema_changes": "follow"}
PARTITIONS = """
    CREATE TABLE t (id int PRIMARY KEY, email text) PARTITION BY RANGE (id);
    CREATE TABLE t_old PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE t_new PARTITION OF t FOR VALUES FROM (10) TO (99);
    INSERT INTO t SELECT generate_series(1, 20), 'real'
"""


def list_leaks(database):
    tables = database.column(
        "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace"
    )
    return [table for table in tables if "real" in str(database.texts(table)) and table != "datatrans_marks"]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("action", ["SYNC", "REPLACE"])
@pytest.mark.parametrize(
    "nights",
    [
        ["ALTER TABLE t RENAME email TO mail"],
        ["ALTER TABLE t RENAME email TO mail; ALTER TABLE t ADD email text"],
        [
            "ALTER TABLE t RENAME email TO x; ALTER TABLE t RENAME note TO email; ALTER TABLE t RENAME x TO note"
        ],
        ["CREATE TABLE n AS SELECT id, email AS mail, note FROM t; DROP TABLE t; ALTER TABLE n RENAME TO t"],
        ["ALTER TABLE t DROP email", "ALTER TABLE t ADD mail text DEFAULT 'real'"],
    ],
    ids=["renamed", "renamed and replaced", "swapped", "rebuilt", "gone, and back later"],
)
def test_a_hidden_column_under_another_name_fails_its_table(source, target, copy, rule, action, nights):
    source.run(TWO)
    job = {**FOLLOWING, **RULES[rule], "table_action": action}
    for change in nights:
        copy(**job)
        source.run(change)
    for _ in range(2):
        copy(**job, reset=True, fails='The hidden column "email" is gone')
    assert list_leaks(target) == []


@pytest.mark.parametrize(("key", "arrives"), [("exclude_columns", False), ("include_columns", True)])
def test_the_table_loads_once_the_job_says_what_the_message_offers(source, target, copy, key, arrives):
    source.run(TWO)
    job = {**FOLLOWING, **RULES["masked"]}
    copy(**job)
    source.run("ALTER TABLE t RENAME email TO mail")
    [message] = filter(None, (transfer.message for transfer in copy(**job, fails="mail").transfers))
    copy(**job, **{key: re.search(rf"{key}=(\S+)", message)[1]})
    assert bool(list_leaks(target)) == arrives
    source.run("ALTER TABLE t ADD later int")
    copy(**job, **({} if arrives else {key: "public.t.mail"}))


def test_a_new_column_alone_is_no_cause_for_alarm(source, target, copy):
    source.run(TWO)
    copy(**FOLLOWING, **RULES["masked"])
    source.run("ALTER TABLE t ADD more int DEFAULT 7, DROP note")
    copy(**FOLLOWING, **RULES["masked"])
    assert target.column("SELECT more FROM t") == [7]


def test_a_rule_that_is_added_on_the_night_of_the_rename_holds_too(source, target, copy):
    source.run(TWO)
    copy(**FOLLOWING)
    source.run("ALTER TABLE t RENAME email TO mail")
    copy(**FOLLOWING, **RULES["masked"], fails='The hidden column "email" is gone')


def test_a_column_that_is_renamed_while_the_run_waits_does_not_escape_its_rule(
    inline, source, target, repository
):
    source.run(TWO)
    repository.add("T")
    run = inline.start(
        source=source, target=target, repository=repository, until="all", exclude_columns="public.t.email"
    )
    while not inline.step(run, [TaskKind.PREPARE]).waiting:
        pass
    source.run("ALTER TABLE t RENAME email TO mail")
    repository.set("T")
    assert "no column public.t.email" in inline.finish(run).transfers[0].message
    assert list_leaks(target) == []


@pytest.mark.parametrize(
    "rule",
    [
        {"remap_data": "public.t.email:'u' || id"},
        {"exclude_columns": "public.t.email"},
        {"query": "public.t:false"},
    ],
)
@pytest.mark.parametrize("on_target", ["SELECT", "ALTER TABLE t DETACH PARTITION t_old", "DROP TABLE t_old"])
def test_a_detached_partition_does_not_escape_its_tables_rule(source, target, copy, rule, on_target):
    source.run(PARTITIONS)
    copy(**FOLLOWING, **rule)
    source.run("ALTER TABLE t DETACH PARTITION t_old")
    target.run(on_target)
    for _ in range(2):
        copy(**FOLLOWING, **rule, fails="public.t_old was")
    assert list_leaks(target) == []
    copy(**FOLLOWING, **{key: value.replace("public.t", "public.t*") for key, value in rule.items()})
    assert list_leaks(target) == []


def test_the_target_shows_a_former_parent_where_the_store_knows_of_none(source, target, copy):
    for database in (source, target):
        database.run(PARTITIONS.replace("'real'", "'real' WHERE false" if database is target else "'real'"))
    source.run("ALTER TABLE t DETACH PARTITION t_old")
    copy(**FOLLOWING, remap_data="public.t.email:md5(email)", fails="was part of public.t")
    assert list_leaks(target) == []


def test_a_child_that_no_longer_inherits_does_not_escape_its_parents_rule(source, target, copy):
    source.run(
        "CREATE TABLE t (id int, email text); CREATE TABLE c () INHERITS (t); INSERT INTO c VALUES (1, 'real')"
    )
    job = {"table_action": "SYNC", "remap_data": "public.t.email:md5(email)"}
    copy(**job)
    source.run("ALTER TABLE c NO INHERIT t")
    copy(**job, fails="was part of public.t")
    assert list_leaks(target) == []


@pytest.mark.parametrize(
    "rule",
    [
        {"remap_data": "public.t.email:md5(email)"},
        {"exclude_columns": "public.t.email"},
        {"include_columns": "public.t.id"},
    ],
)
def test_real_values_do_not_travel_through_foreign_keys(source, target, copy, rule):
    source.run("""
        CREATE TABLE t (id int PRIMARY KEY, email text UNIQUE); CREATE TABLE o (mail text PRIMARY KEY REFERENCES t (email));
        CREATE TABLE far (address text REFERENCES o); INSERT INTO t VALUES (1, 'real'); INSERT INTO o VALUES ('real'); INSERT INTO far TABLE o
    """)
    result = copy(**rule, fails="points at public.t.email")
    assert (result.totals.failed, list_leaks(target)) == (2, [])
    assert "real'" not in str(result)


def test_keys_that_are_masked_alike_are_copied_with_their_foreign_key(source, target, copy):
    source.run("""
        CREATE TABLE t (email text PRIMARY KEY); CREATE TABLE o (email text REFERENCES t);
        INSERT INTO t VALUES ('real'); INSERT INTO o TABLE t
    """)
    copy(**RULES["masked"])
    assert (
        list_leaks(target),
        target.column("SELECT convalidated FROM pg_constraint WHERE contype = 'f'"),
    ) == ([], [True])


def test_the_bounds_of_a_masked_partition_key_stay_in_the_source(source, target, copy):
    source.run("""
        CREATE TABLE t (id int, client text) PARTITION BY LIST (client); CREATE TABLE t1 PARTITION OF t FOR VALUES IN ('real');
        CREATE TABLE t0 PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 'real'), (2, 'other')
    """)
    job = {"tables": "public.t", "table_action": "SYNC", "remap_data": "public.t.client:md5(client)"}
    assert "'real'" not in str(list(plan_job(make_job(source=source, target=target, **job))))
    assert "its partitioning" in str(copy(**job).transfers[0].notes)
    source.run("INSERT INTO t VALUES (3, 'real')")
    copy(**job)
    assert target.rows("TABLE t ORDER BY 1") == source.rows("SELECT id, md5(client) FROM t ORDER BY 1")
    assert target.value("SELECT count(*) FROM pg_class WHERE relispartition") == 0


KINDS = """
    CREATE EXTENSION citext; CREATE DOMAIN ssn AS text; CREATE TYPE illness AS ENUM ('real');
    CREATE TABLE t (id int, h_domain ssn, h_citext citext, h_enum illness, h_null varchar(9) DEFAULT NULL,
                    h_token text DEFAULT md5(random()::text), shout text GENERATED ALWAYS AS (h_null || '!') STORED, PRIMARY KEY (id));
    INSERT INTO t VALUES (1, 'real', 'real', 'real', 'real', 'real')
"""


@pytest.mark.parametrize("action", ["SYNC", "MERGE", "APPEND", "TRUNCATE"])
@pytest.mark.parametrize("rule", [{"exclude_columns": "public.t.h_*"}, {"include_columns": "public.t.id"}])
def test_a_column_that_is_now_left_out_is_blanked_once_in_all_rows(
    inline, source, target, copy, action, rule
):
    source.run(KINDS)
    copy(table_action=action)
    source.run("UPDATE t SET id = 2" if action in ("MERGE", "APPEND") else "SELECT")
    [verified] = verify_job(make_job(source=source, target=target, schemas="public", **rule), inline.store)
    assert "still holds the values" in verified.problem
    copy(table_action=action, **rule)
    assert list_leaks(target) == []
    target.run("UPDATE t SET h_token = 'its own'")
    source.run("UPDATE t SET id = 3" if action in ("MERGE", "APPEND") else "SELECT")
    copy(table_action=action, **rule)
    assert ("its own" in str(target.texts("t"))) == (action != "TRUNCATE")


@pytest.mark.parametrize(
    ("column", "foreseen"),
    [("NOT NULL", True), ("CHECK (email IS NOT NULL)", False), ("UNIQUE DEFAULT ''", False)],
)
def test_a_constraint_that_forbids_blanking_fails_the_table_with_the_statement_to_run(
    source, target, copy, column, foreseen
):
    source.run(
        f"CREATE TABLE t (id int PRIMARY KEY, email text {column}); INSERT INTO t VALUES (1, 'real1'), (2, 'real2')"
    )
    copy(table_action="MERGE")
    job = {"table_action": "MERGE", "exclude_columns": "public.t.email"}
    [failed] = copy(**job, fails="its old values must go", foreseen=foreseen).transfers
    assert "real" not in failed.message
    target.run(failed.message.partition("Run on the target: ")[2])
    copy(**job)
    assert list_leaks(target) == []


def test_include_columns_keeps_new_columns_out_and_leaves_other_tables_alone(source, target, copy):
    source.run(TWO + "; INSERT INTO o VALUES (1, 'kept')")
    job = {**FOLLOWING, "include_columns": "public.t.id,public.t.no*"}
    copy(**job)
    source.run("ALTER TABLE t ADD ssn text DEFAULT 'real'; ALTER TABLE t RENAME email TO mail")
    copy(**job)
    assert (target.texts("t"), target.texts("o")) == (["(1,plain)"], ["(1,kept)"])
    copy(**FOLLOWING, include_columns="public.t.idd", fails="no column public.t.idd. Did you mean id?")


@pytest.mark.parametrize("action", ["SYNC", "APPEND"])
def test_a_random_mask_is_left_out_of_the_checksum_and_the_result_says_so(source, target, copy, action):
    source.run(TWO)
    job = {
        "tables": "public.t",
        "table_action": action,
        "verify": "checksum",
        "remap_data": "public.t.email:md5(random()::text)",
    }
    assert 'the checksum of column "email"' in str(copy(**job).transfers[0].notes)
    assert target.rows("SELECT id, length(email), note FROM t") == [(1, 32, "plain")]


@pytest.mark.parametrize("rule", ["remap_data", "exclude_columns", "include_columns", "query"])
@pytest.mark.parametrize("is_loaded_later", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t DETACH PARTITION t_old; ALTER TABLE t_old RENAME TO kept",
        "ALTER TABLE t RENAME TO kept; CREATE TABLE t (LIKE kept INCLUDING ALL)",
    ],
    ids=["archived", "swapped"],
)
def test_a_table_under_another_name_is_still_known(source, target, copy, rule, change, is_loaded_later):
    source.run(PARTITIONS)
    value = {"remap_data": ".email:md5(email)", "exclude_columns": ".email", "include_columns": ".id"}
    job = {**FOLLOWING, rule: "public.t" + value.get(rule, ":false")}
    copy(**job)
    source.run(change)
    if is_loaded_later:
        copy(**job, exclude_tables="public.kept")
    copy(**job, fails="public.kept was part of public.t or had its name")
    assert list_leaks(target) == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("ALTER TABLE t RENAME email TO mail", 'The hidden column "email" is gone'),
        ("ALTER TABLE t RENAME TO u", "or had its name"),
        (
            "ALTER TABLE t RENAME email TO mail; ALTER TABLE t RENAME TO u",
            'The hidden column "email" is gone',
        ),
    ],
)
def test_dropping_the_rule_that_a_rename_has_broken_lets_nothing_through(source, target, copy, change, cause):
    source.run(TWO)
    copy(**FOLLOWING, exclude_columns="public.t.email")
    source.run(change)
    [message] = filter(None, (transfer.message for transfer in copy(**FOLLOWING, fails=cause).transfers))
    assert list_leaks(target) == []
    copy(**FOLLOWING, include_columns=re.search(r"include_columns=(\S+)", message)[1])
    copy(**FOLLOWING)
    assert len(list_leaks(target)) == 1


def test_dropping_a_rule_from_a_table_that_has_not_moved_is_meant(source, target, copy):
    source.run(TWO)
    copy(**FOLLOWING, remap_data="public.t.email:md5(email)")
    copy(**FOLLOWING)
    source.run("ALTER TABLE t RENAME email TO mail")
    copy(**FOLLOWING)
    assert list_leaks(target) == ["t"]


def test_one_jobs_masks_do_not_bind_a_job_that_copies_to_another_schema(source, target, copy):
    source.run(TWO)
    copy(**FOLLOWING, **RULES["masked"])
    source.run("ALTER TABLE t RENAME TO u")
    copy(**FOLLOWING, remap_schema="public:raw")
    assert target.column("SELECT email FROM raw.u") == ["real"]


def test_a_table_with_the_identity_of_another_and_other_columns_is_new(source, target, copy):
    source.run(TWO)
    job = {**FOLLOWING, **RULES["masked"]}
    copy(**job)
    # What a restore into a new cluster can do.
    source.run("ALTER TABLE t RENAME TO u; ALTER TABLE u DROP email, DROP note, ADD a int, ADD b int")
    copy(**job)
    assert target.column("SELECT id FROM u") == [1]


@pytest.mark.parametrize("move", ["DROP note", "RENAME note TO other"])
def test_a_hidden_column_does_not_escape_under_an_included_name(source, target, copy, move):
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY, email text, note text); INSERT INTO t VALUES (1, 'real', 'n')"
    )
    job = {"table_action": "TRUNCATE", "include_columns": "public.t.id,public.t.note"}
    copy(**job)
    source.run(f"ALTER TABLE t {move}; ALTER TABLE t RENAME email TO note")
    copy(**job, fails='A hidden column now has the name "note"')
    assert target.texts("t") == ["(1,n)"]
    copy(**job, reset=True)
    copy(**job)


@pytest.mark.parametrize(
    "rule", [{"exclude_columns": "public.t.email"}, {"remap_data": "public.t.email:'m'"}]
)
def test_a_hidden_column_does_not_escape_through_one_that_is_no_longer_generated(source, target, copy, rule):
    source.run(
        "CREATE TABLE t (email text, id int, low text GENERATED ALWAYS AS (lower(email)) STORED); INSERT INTO t VALUES ('real')"
    )
    copy(**FOLLOWING, **rule)
    source.run("ALTER TABLE t ALTER low DROP EXPRESSION; ALTER TABLE t RENAME low TO plain")
    copy(**FOLLOWING, **rule, fails='Column "plain" was computed from a hidden column')
    assert "real" not in str(target.texts("t"))
    copy(**FOLLOWING, **rule, include_columns="public.t.*,public.t.plain")
