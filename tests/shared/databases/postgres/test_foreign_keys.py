"""Each way of loading under foreign keys: by one query, by dropping them, and row by row."""

import threading

import psycopg
import pytest

from datatrans.databases.postgres.load.constraints import foreign_keys
from datatrans.operations.inspection import plan_job
from tests.support.databases import Gate
from tests.support.inline import make_job
from tests.support.schemas import dump_schema
from tests.support.waiting import wait_for

STAR = """
    CREATE TABLE dim (id int PRIMARY KEY); CREATE TABLE fact (id int PRIMARY KEY, dim int {key}, pad text);
    INSERT INTO dim VALUES (1), (2); INSERT INTO fact VALUES (0, 1)
"""
FILL = "INSERT INTO fact SELECT n, nullif(n % 3, 0), md5(n::text) FROM generate_series(1, 30000) n"
KEY = "SELECT oid, convalidated FROM pg_constraint WHERE conname = 'k'"
FACTS = {"tables": "public.fact", "table_action": "TRUNCATE"}


@pytest.fixture
def star(source, target, monkeypatch):
    """Returns a login of the target for each way. Only the target has the key."""
    monkeypatch.setattr(foreign_keys, "_MAX_ROW_CHECKS", 1000)
    source.run(STAR.format(key="") + ";" + FILL)
    target.run(STAR.format(key="CONSTRAINT k REFERENCES dim ON DELETE CASCADE"))
    grant = "GRANT SELECT, INSERT, TRUNCATE ON dim, fact TO {role}"
    return {
        "query": target.add_role(grant, "GRANT SET ON PARAMETER session_replication_role TO {role}")
        if target.value("SHOW server_version_num") >= "15"
        else target.url,
        "rows": target.add_role(grant),
        "dropping": target.add_role(
            "GRANT CREATE ON SCHEMA public TO {role}",
            "ALTER TABLE dim OWNER TO {role}",
            "ALTER TABLE fact OWNER TO {role}",
        ),
        "superuser": target.url,
    }


@pytest.mark.parametrize("way", ["query", "rows", "dropping"])
def test_a_row_that_breaks_a_key_fails_its_table_and_keeps_the_old_rows(source, target, copy, star, way):
    before, key = dump_schema(target), target.rows(KEY)
    copy(**FACTS, target=star[way])
    assert target.checksum("fact") == (loaded := source.checksum("fact"))
    assert (target.rows(KEY) == key) == (way != "dropping")
    source.run("INSERT INTO fact VALUES (-1, 3)")
    failed = copy(
        **FACTS,
        target=star[way],
        fails="=(3) is not present" if way != "query" else "= (3) is not present",
        foreseen=False,
    )
    assert "Copy both tables in one run" in failed.transfers[0].message
    assert (target.checksum("fact"), dump_schema(target)) == (loaded, before)


@pytest.mark.parametrize("way", ["superuser", "dropping"])
@pytest.mark.parametrize("action", ["TRUNCATE", "SYNC"])
def test_the_same_holds_where_the_parent_is_in_the_run_and_goes_first(
    source, target, copy, star, way, action
):
    source.run("INSERT INTO dim VALUES (7); INSERT INTO fact VALUES (-1, 7)")
    run = copy(target=star[way], table_action=action)
    dim, fact = sorted(run.transfers, key=lambda transfer: transfer.table)
    assert dim.finished_at <= fact.started_at
    assert (target.checksum("fact"), target.rows(KEY)[0][1]) == (loaded := source.checksum("fact"), True)
    source.run("INSERT INTO fact VALUES (-2, 8)")
    copy(target=star[way], table_action=action, fails="Failed: public.fact", foreseen=False)
    assert (target.checksum("fact"), target.rows(KEY)[0][1]) == (loaded, True)


@pytest.mark.parametrize("action", [None, "SYNC"])
def test_an_empty_table_is_loaded_under_its_keys_too(source, target, copy, star, action):
    target.run("TRUNCATE fact")
    source.run("INSERT INTO fact VALUES (-1, 3)")
    copy(tables="public.fact", table_action=action, fails="A row violates foreign key k", foreseen=False)
    assert target.checksum("fact")[0] == 0


def test_parents_are_read_and_written_during_the_load_but_lose_no_row_that_it_needs(
    source, target, copy, star
):
    gate, outcome = Gate(source), []
    target.run("ALTER TABLE fact DROP CONSTRAINT k, ADD CONSTRAINT k FOREIGN KEY (dim) REFERENCES dim")

    def delete_parent():
        with target.connect() as other, pytest.raises(psycopg.errors.ForeignKeyViolation):
            other.execute("DELETE FROM dim WHERE id = 2")
        outcome.append("refused")

    loading = threading.Thread(
        target=lambda: outcome.append(copy(**FACTS, query="public.fact:gate(id)").succeeded)
    )
    deleting = threading.Thread(target=delete_parent)
    with gate.shut():
        loading.start()
        gate.wait_for_copies()
        target.run("SET lock_timeout = '5s'; INSERT INTO dim VALUES (9); TABLE dim")
        deleting.start()
        wait_for(
            lambda: target.value(
                "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'relation' AND datname = current_database()"
            ),
            "the delete to wait",
        )
    loading.join()
    deleting.join()
    assert sorted(outcome, key=str) == [True, "refused"]


def test_a_child_that_is_ready_first_keeps_its_key_unless_its_rows_need_the_new_parents(
    source, target, repository, inline, star
):
    repository.add("DIM", "FACT")
    run, key = (
        inline.start(
            source=source,
            target=target,
            repository=repository,
            table_action="TRUNCATE",
            until="stopped",
            polling_frequency=0.01,
        ),
        target.rows(KEY),
    )

    def load(table):
        repository.set(table)
        wait_for(
            lambda: inline.step(run) and repository.statuses()[table] == "COMPLETED", repository.statuses
        )

    load("FACT")
    assert target.rows(KEY) == key
    source.run("INSERT INTO dim VALUES (7); INSERT INTO fact VALUES (-1, 7)")
    load("FACT")
    assert not target.rows(KEY)[0][1]
    load("DIM")
    wait_for(lambda: inline.step(run) and target.rows(KEY)[0][1], "the key to be valid")


@pytest.mark.parametrize(
    ("parent", "child", "good", "bad"),
    [
        ("a int, b int", "a int, b int, FOREIGN KEY (a, b) REFERENCES p MATCH FULL", "NULL, NULL", "1, NULL"),
        ("a int, b int", "a int, b int, FOREIGN KEY (b, a) REFERENCES p", "9, NULL", "1, 2"),
        (
            "a numeric, b ext.citext",
            "a int, b ext.citext, FOREIGN KEY (a, b) REFERENCES p",
            "1, 'x2'",
            "1, 'x3'",
        ),
        (
            "a int, b char(5)",
            'a bigint, b varchar COLLATE "POSIX", FOREIGN KEY (a, b) REFERENCES p',
            "1, '2 '",
            "1, ' 2'",
        ),
    ],
)
def test_the_query_judges_rows_as_the_key_does(source, target, copy, parent, child, good, bad):
    for database in (source, target):
        database.run("CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext")
    second = "'X2'" if "citext" in parent else "2"
    target.run(
        f"CREATE TABLE p ({parent}, PRIMARY KEY (a, b)); CREATE TABLE c ({child}); INSERT INTO p VALUES (1, {second})"
    )
    source.run(f"CREATE TABLE c ({child.partition(', FOREIGN')[0]}); INSERT INTO c VALUES ({good})")
    copy(table_action="TRUNCATE")
    source.run(f"INSERT INTO c VALUES ({bad})")
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        target.run(f"INSERT INTO c VALUES ({bad})")
    copy(table_action="TRUNCATE", fails="A row violates", foreseen=False)


def test_deferrable_keys_and_replica_triggers_behave_as_without_the_grant(source, target, copy, star):
    target.run("""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE $$fired$$; END';
        CREATE TRIGGER t AFTER INSERT ON fact EXECUTE FUNCTION refuse(); ALTER TABLE fact ENABLE REPLICA TRIGGER t""")
    copy(**FACTS)
    target.run(
        "DROP TRIGGER t ON fact; TRUNCATE fact; ALTER TABLE fact ADD CONSTRAINT once UNIQUE (dim) DEFERRABLE"
    )
    source.run("DELETE FROM fact WHERE id > 5")
    source.run("VACUUM FULL fact")
    copy(**FACTS, fails="once", foreseen=False)


def test_plan_names_the_grant_and_it_works(source, target, copy, star):
    def plan():
        return next(plan_job(make_job(source=source, target=star["dropping"], **FACTS)))

    [advice] = [note for note in plan().notes if "foreign keys" in note]
    target.run(advice.rpartition("after: ")[2])
    assert not plan().notes
    key = target.rows(KEY)
    copy(**FACTS, target=star["dropping"])
    assert target.rows(KEY) == key


@pytest.mark.parametrize("rows", [10, 40_000], ids=["small", "large"])
@pytest.mark.parametrize("is_broken", [False, True])
def test_a_first_copy_adds_the_key_and_says_if_the_rows_break_it(source, target, copy, rows, is_broken):
    source.run(f"""
        CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (0), (1);
        CREATE TABLE child (parent int CONSTRAINT key REFERENCES parent);
        INSERT INTO child SELECT n % 2 FROM generate_series(1, {rows}) n;
        COMMENT ON CONSTRAINT key ON child IS 'why'""")
    copy(
        fails="key of public.child" if is_broken else None,
        foreseen=False,
        query=f"public.parent:id >= {int(is_broken)}",
    )
    assert target.rows(
        "SELECT convalidated, obj_description(oid) FROM pg_constraint WHERE contype = 'f'"
    ) == [(not is_broken, "why")]


FAMILY = """
    CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (2);
    CREATE TABLE child (id int, parent int CONSTRAINT key REFERENCES parent) {};
    INSERT INTO child VALUES (1, 1), (2, 2)
"""
CHILDREN = {
    "plain": "",
    "partitioned": "PARTITION BY LIST (id); CREATE TABLE rest PARTITION OF child DEFAULT",
}


@pytest.mark.parametrize("scope", [{"schemas": "public"}, {"tables": "public.child"}], ids=["both", "child"])
@pytest.mark.parametrize("child", CHILDREN)
def test_replace_keeps_the_key_and_the_old_rows_if_the_new_ones_break_it(source, target, copy, child, scope):
    source.run(FAMILY.format(CHILDREN[child]))
    copy()
    before = dump_schema(target)
    copy(**scope, table_action="REPLACE")
    assert dump_schema(target) == before
    orphans = "public.child.parent:parent + 5"
    copy(**scope, table_action="REPLACE", remap_data=orphans, fails="Failed: public.child", foreseen=False)
    assert (target.texts("child"), dump_schema(target)) == (source.texts("child"), before)


@pytest.mark.parametrize("child", CHILDREN)
def test_a_new_key_that_the_rows_break_guards_new_rows_until_retry_finds_it_valid(
    datatrans, source, target, child
):
    source.run(FAMILY.format(CHILDREN[child]))
    run = datatrans.run(
        source=source, target=target, schemas="public", query="public.parent:id > 1", status=1
    )
    assert "`datatrans retry 1`" in run.stdout
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        target.run("INSERT INTO child VALUES (77, 77)")
    target.run("INSERT INTO parent VALUES (1)")
    datatrans.run("retry", 1)
    assert dump_schema(target) == dump_schema(source)


def test_replace_does_not_take_one_key_for_another_from_the_same_column(source, target, copy):
    source.run(FAMILY.format(""))
    source.run("CREATE TABLE other AS TABLE parent; ALTER TABLE other ADD PRIMARY KEY (id)")
    source.run("ALTER TABLE child ADD CONSTRAINT never_copied FOREIGN KEY (parent) REFERENCES other")
    copy(exclude_tables="public.other")
    before = dump_schema(target)
    [replaced] = copy(tables="public.child", table_action="REPLACE").transfers
    assert dump_schema(target) == before
    assert list(replaced.notes) == [
        "The target does not get foreign key never_copied, since public.other is not in this run."
    ]
