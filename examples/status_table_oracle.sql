-- The status table for a repository in Oracle. datatrans never creates it.
CREATE TABLE dt_repo_table_status (
    owner       VARCHAR2(128) NOT NULL,
    table_name  VARCHAR2(128) NOT NULL,
    monitor_yn  CHAR(1) DEFAULT 'Y' NOT NULL,
    status      VARCHAR2(20) DEFAULT 'WAITING' NOT NULL,
    -- These four are optional, and are filled in where they exist.
    started_at  TIMESTAMP WITH TIME ZONE,
    finished_at TIMESTAMP WITH TIME ZONE,
    row_count   NUMBER(19),
    message     VARCHAR2(2000),
    PRIMARY KEY (owner, table_name)
);

-- One row for each table to watch.
INSERT INTO dt_repo_table_status (owner, table_name) VALUES ('SALES', 'ORDERS');

-- Whatever fills the table does this when it has finished.
UPDATE dt_repo_table_status SET status = 'READY' WHERE owner = 'SALES' AND table_name = 'ORDERS';

COMMIT;
