CREATE DATABASE source;
CREATE DATABASE target;
CREATE DATABASE repository;

\connect source
CREATE SCHEMA sales;
CREATE TABLE sales.customers (id int PRIMARY KEY, name text NOT NULL);
CREATE TABLE sales.orders (id int PRIMARY KEY, customer_id int REFERENCES sales.customers, total numeric(10, 2));
INSERT INTO sales.customers SELECT n, 'Customer ' || n FROM generate_series(1, 1000) n;
INSERT INTO sales.orders SELECT n, 1 + n % 1000, n % 9973 / 100.0 FROM generate_series(1, 50000) n;

\connect repository
\ir ../examples/status_table_postgresql.sql
INSERT INTO dt_repo_table_status (owner, table_name, status)
VALUES ('SALES', 'CUSTOMERS', 'READY'), ('SALES', 'ORDERS', 'READY');
