import fnmatch
import random

import pytest

from datatrans.errors import UsageError
from datatrans.job import Job
from datatrans.model.names import Identifier, TableName, TableReference
from datatrans_console.commands.parameters import read_job

ENDS = ["source=APP/p#w@erp.example:1521/ERP", "target=postgresql://dw.example/dw"]
CLEAN = f"""{ENDS[0]}
{ENDS[1]}
repository=host=repo.example dbname=repo
schemas=SALES,HR
working_target_query=SELECT a, b FROM t WHERE s = ' # ' AND x = 'R'
query=SALES.A:n > 1
query=SALES.B:s = 'x'
table_action=TRUNCATE
"""
VARIANTS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "spaces": lambda text: "".join(f"\t {line.replace('=', ' = ', 1)}  \n\n" for line in text.splitlines()),
    "case": lambda text: text.replace("table_action=TRUNCATE", "Table_Action=truncate").replace(
        "schemas", "SCHEMAS"
    ),
    "comments": lambda text: "# nightly\n" + text.replace("\n", "  # it's so\n"),
    "quotes": lambda text: "".join(line.replace("=", '="', 1) + '"\n' for line in text.splitlines()),
    "list over lines": lambda text: text.replace("SALES,HR", "SALES,\n  HR"),
    "no last line end": str.rstrip,
}


@pytest.fixture
def read_parfile(tmp_path):
    def read(text, *words):
        (tmp_path / "job.par").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_job([f"parfile={tmp_path / 'job.par'}", *words])

    return read


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_parfile_as_people_save_it_reads_like_a_clean_one(read_parfile, variant):
    assert read_parfile(VARIANTS[variant](CLEAN)) == read_job(CLEAN.splitlines())


def test_a_quoted_value_may_span_lines(read_parfile):
    job = read_parfile(CLEAN + 'completed_target_query="SELECT a, b\n  FROM t;"\n')
    assert job.completed_target_query == "SELECT a, b\n  FROM t"


def test_the_command_line_wins_over_the_parfile(read_parfile):
    job = read_parfile(CLEAN, "TABLE_ACTION=append", "schemas=A,", "B", "query=A.B:true")
    assert (job.to_dict()["table_action"], job.to_dict()["schemas"], len(job.query)) == (
        "APPEND",
        ["A", "B"],
        1,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + "FROM t\n", "line 9 is not of the form"),
        (CLEAN + "schemas=X\n", "schemas is given twice"),
        (CLEAN + "jobname='x\n", "line 9: The quote is never closed"),
    ],
)
def test_an_unclear_parfile_is_refused_with_the_place(read_parfile, text, message):
    with pytest.raises(UsageError, match=message):
        read_parfile(text)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("degree=0", "degree: .*greater than"),
        ("table_action=TRUNC", "Did you mean TRUNCATE"),
        ("tables=ORDERS", "OWNER.TABLE"),
        ("timeout=soon", "is not a duration"),
        ("polling_frequency=nan", "polling_frequency"),
        ("repository=", "repository is empty"),
        ("remap_schema=A", "OLD:NEW"),
        ("query=A.B", "OWNER.TABLE:condition"),
        ("working_target_query=SELECT 1", "needs a repository"),
        ("status_columns=A,B", "three columns"),
        ("s3cret", "^Word 4 is not of the form key=value"),
    ],
)
def test_wrong_parameters_name_their_cause(word, message):
    with pytest.raises(UsageError, match=message):
        read_job([*ENDS, "schemas=X", word])


def test_a_job_survives_the_store_and_keeps_its_name():
    job = read_job(
        [*CLEAN.splitlines(), 'tables="a,b"."c:d", x.*', "remap_table=a.b:c", "timeout=90m", "convert=UTC"]
    )
    assert Job(**job.to_dict()) == job
    assert job.name == Job(**{**job.to_dict(), "degree": 9, "source": "APP/new@erp.example:1521/ERP"}).name
    assert job.name != Job(**{**job.to_dict(), "schemas": "HR"}).name


def test_help_lists_every_parameter(datatrans):
    text = datatrans.run("--help").stdout
    assert [name for name in (*Job.model_fields, "parfile") if f"  {name} " not in text] == []


def test_any_name_can_be_written_exactly():
    chance = random.Random(2)
    for _ in range(1000):
        table = TableName(*("".join(chance.choices('aA."*,: ', k=chance.randint(1, 6))) for _ in range(2)))
        job = read_job([*ENDS, f"tables={TableReference.exactly(table)}, x.y"])
        assert job.tables[0].matches(table)
        assert not job.tables[0].matches(table._replace(name=table.name.swapcase() + "a"))


def test_wildcards_agree_with_fnmatch():
    chance = random.Random(3)
    for _ in range(3000):
        pattern, name = (
            "".join(chance.choices(letters, k=chance.randint(1, 6))) for letters in ("aB*", "Ab")
        )
        assert Identifier(pattern).matches(name) == fnmatch.fnmatchcase(name.upper(), pattern.upper())
