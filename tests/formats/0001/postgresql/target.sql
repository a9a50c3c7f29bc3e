SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA night;
CREATE SCHEMA past;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE night.cleared (
    n integer
);
CREATE TABLE night.committed (
    n integer
);
CREATE TABLE night.datatrans_receipts (
    target text NOT NULL,
    transfer text NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE night.later (
    n integer
);
CREATE TABLE night.recorded (
    n integer
);
CREATE TABLE night.streaming (
    n integer
);
CREATE TABLE night.whole (
    n integer
);
CREATE TABLE past.bad (
    other integer
);
CREATE TABLE past.datatrans_receipts (
    target text NOT NULL,
    transfer text NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE past.good (
    n integer
);
INSERT INTO night.cleared VALUES
	(0);
INSERT INTO night.committed VALUES
	(0),
	(1),
	(2),
	(3);
INSERT INTO night.datatrans_receipts VALUES
	('443a5e613133f01b 127.0.0.1:5432/RECORDED_TARGET/NIGHT.WHOLE', 'd13e2e5fca7edec7', '2027-01-01 01:12:43.042454+00'),
	('443a5e613133f01b 127.0.0.1:5432/RECORDED_TARGET/NIGHT.RECORDED', '8242c01803fadfb8', '2027-01-01 01:12:43.181219+00'),
	('443a5e613133f01b 127.0.0.1:5432/RECORDED_TARGET/NIGHT.COMMITTED', '85225859949ed8c6', '2027-01-01 01:12:43.234982+00');
INSERT INTO night.later VALUES
	(0);
INSERT INTO night.recorded VALUES
	(0),
	(1),
	(2),
	(3);
INSERT INTO night.streaming VALUES
	(0);
INSERT INTO night.whole VALUES
	(0),
	(1),
	(2),
	(3);
INSERT INTO past.datatrans_receipts VALUES
	('443a5e613133f01b 127.0.0.1:5432/RECORDED_TARGET/PAST.GOOD', '79862db59dc367e8', '2027-01-01 01:12:42.305197+00');
INSERT INTO past.good VALUES
	(1),
	(1);
ALTER TABLE ONLY night.datatrans_receipts
    ADD CONSTRAINT datatrans_receipts_pkey PRIMARY KEY (target);
ALTER TABLE ONLY past.datatrans_receipts
    ADD CONSTRAINT datatrans_receipts_pkey PRIMARY KEY (target);
