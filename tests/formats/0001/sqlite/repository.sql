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
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.dt_repo_table_status (
    owner text,
    table_name text,
    monitor_yn character(1) DEFAULT 'Y'::bpchar,
    status text,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    row_count bigint,
    message character varying(400)
);
INSERT INTO public.dt_repo_table_status VALUES
	('night', 'later', 'Y', 'WAITING', NULL, NULL, NULL, NULL),
	('night', 'whole', 'Y', 'COMPLETED', '2027-01-01 01:12:32.161872+00', '2027-01-01 01:12:32.219492+00', 3, NULL),
	('night', 'committed', 'Y', 'RUNNING', '2027-01-01 01:12:32.412155+00', NULL, NULL, 'datatrans 1de81f4ca20fc870 #1'),
	('night', 'recorded', 'Y', 'RUNNING', '2027-01-01 01:12:32.451458+00', NULL, NULL, 'datatrans 75131d90af82e5e9 #1'),
	('night', 'cleared', 'Y', 'RUNNING', '2027-01-01 01:12:32.460276+00', NULL, NULL, 'datatrans d68efbf32db9fbe3 #1'),
	('night', 'streaming', 'Y', 'RUNNING', '2027-01-01 01:12:32.56463+00', NULL, NULL, 'datatrans 58b0348b71e2b286 #1');
