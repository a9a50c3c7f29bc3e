UPDATE shop.orders SET placed_at = placed_at + interval '1 day' WHERE id % 150 = 0;
DELETE FROM shop.orders WHERE id % 3000 = 1;
INSERT INTO shop.customers (name, joined) VALUES ('Noor', date '2026-03-01');
INSERT INTO shop.orders SELECT n, 20001, n % 5000 + 1, 'placed', now() FROM generate_series(300001, 300300) n;
INSERT INTO shop.page_views SELECT n, '/basket', n % 997 FROM generate_series(1000001, 1002000) n;
UPDATE dt_repo_table_status SET status = 'WAITING';
