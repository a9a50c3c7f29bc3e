CREATE SCHEMA shop;
CREATE TYPE shop.order_state AS ENUM ('placed', 'shipped', 'returned');

CREATE TABLE shop.customers (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text NOT NULL, joined date);
INSERT INTO shop.customers (name, joined)
SELECT (ARRAY['Ada', 'Björn', '민준', 'Zoë'])[1 + n % 4] || ' ' || n, date '2020-01-01' + n % 2000
FROM generate_series(1, 20000) n;

CREATE TABLE shop.products (id int PRIMARY KEY, title text NOT NULL UNIQUE, price numeric(10, 2), tags text[]);
INSERT INTO shop.products SELECT n, 'Product ' || n, n % 9973 / 100.0, ARRAY['tag' || n % 7]
FROM generate_series(1, 5000) n;

CREATE TABLE shop.orders AS
SELECT n::bigint AS id, (1 + n % 20000)::bigint AS customer_id, 1 + n % 5000 AS product_id,
       (enum_range(NULL::shop.order_state))[1 + n % 3] AS state,
       timestamptz '2026-01-01 00:00+00' + n * interval '17 seconds' AS placed_at
FROM generate_series(1, 300000) n;
ALTER TABLE shop.orders ADD PRIMARY KEY (id), ADD FOREIGN KEY (customer_id) REFERENCES shop.customers,
    ADD FOREIGN KEY (product_id) REFERENCES shop.products;

CREATE TABLE shop.page_views AS
SELECT n AS id, '/product/' || n % 5000 AS path, n % 997 AS millis FROM generate_series(1, 1000000) n;
CREATE INDEX ON shop.page_views (millis);

CREATE TABLE dt_repo_table_status (
    owner text, table_name text, monitor_yn char(1) DEFAULT 'Y', status text DEFAULT 'WAITING',
    started_at timestamptz, finished_at timestamptz, row_count bigint, message text,
    PRIMARY KEY (owner, table_name)
);
INSERT INTO dt_repo_table_status (owner, table_name)
VALUES ('SHOP', 'CUSTOMERS'), ('SHOP', 'PRODUCTS'), ('SHOP', 'ORDERS'), ('SHOP', 'PAGE_VIEWS');
ANALYZE;
