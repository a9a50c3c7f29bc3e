-- A status table for a PostgreSQL repository. Only owner, table_name and status are needed.
CREATE TABLE dt_repo_table_status (
    owner       text NOT NULL,
    table_name  text NOT NULL,
    monitor_yn  char(1) NOT NULL DEFAULT 'Y',
    status      text NOT NULL DEFAULT 'WAITING',
    started_at  timestamptz,
    finished_at timestamptz,
    row_count   bigint,
    -- Keep this one: while a row is RUNNING, it says whose it is.
    message     text,
    PRIMARY KEY (owner, table_name)
);
