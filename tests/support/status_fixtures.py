import pytest

from tests.support.databases import Gate


@pytest.fixture
def job(source, target, repository):
    """The words of a status-driven job."""
    return {
        "source": source,
        "target": target,
        "repository": repository,
        "schemas": "PUBLIC",
        "polling_frequency": 0.1,
        "jobname": "night",
    }


@pytest.fixture
def gate(source, target, repository, job):
    """`big` is READY, and has one old row in the target. The job's copy of it halts half way."""
    source.run("CREATE TABLE big AS SELECT n, repeat('x', 40) AS pad FROM generate_series(1, 40000) n")
    target.run("CREATE TABLE big AS SELECT 0 AS n, 'old'::text AS pad")
    repository.add("BIG", status="READY")
    job["query"] = "PUBLIC.BIG:gate(n)"
    shut = Gate(source)
    shut.close()
    return shut
