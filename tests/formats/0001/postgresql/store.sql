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
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.arrivals (
    id bigint NOT NULL,
    schedule_id bigint NOT NULL,
    event_id bigint NOT NULL,
    type character varying(24) NOT NULL,
    subject text NOT NULL,
    at double precision NOT NULL
);
CREATE SEQUENCE public.arrivals_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.arrivals_id_seq OWNED BY public.arrivals.id;
CREATE TABLE public.events (
    id bigint NOT NULL,
    type text NOT NULL,
    subject text NOT NULL,
    at double precision NOT NULL,
    fingerprint text
);
CREATE SEQUENCE public.events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.events_id_seq OWNED BY public.events.id;
CREATE TABLE public.firings (
    id bigint NOT NULL,
    schedule_id bigint NOT NULL,
    instant double precision NOT NULL,
    recorded_at double precision NOT NULL,
    cause character varying(24) NOT NULL,
    event_id bigint,
    outcome character varying(24) NOT NULL,
    reason text,
    run_id bigint,
    events json
);
CREATE SEQUENCE public.firings_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.firings_id_seq OWNED BY public.firings.id;
CREATE TABLE public.installation (
    id text NOT NULL,
    key_check text NOT NULL
);
CREATE TABLE public.jobs (
    key text NOT NULL,
    name text NOT NULL,
    description json NOT NULL
);
CREATE TABLE public.links (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    child_key text NOT NULL,
    parent_key text NOT NULL,
    label text NOT NULL,
    detail json NOT NULL,
    changes bigint DEFAULT '0'::bigint NOT NULL,
    tried bigint DEFAULT '0'::bigint NOT NULL,
    error text
);
CREATE SEQUENCE public.links_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.links_id_seq OWNED BY public.links.id;
CREATE TABLE public.processes (
    id text NOT NULL,
    role text NOT NULL,
    name text NOT NULL,
    started_at double precision NOT NULL,
    alive_until double precision NOT NULL
);
CREATE TABLE public.rejects (
    entry text NOT NULL,
    reason text NOT NULL,
    content text NOT NULL,
    at double precision NOT NULL
);
CREATE TABLE public.runs (
    id bigint NOT NULL,
    name text NOT NULL,
    schedule text,
    definition text,
    function text,
    retry_of bigint,
    owner text,
    state character varying(24) NOT NULL,
    degree integer NOT NULL,
    until character varying(24),
    timeout double precision,
    stop character varying(24),
    stop_cause character varying(24),
    next_poll_at double precision,
    polled_at double precision,
    prepared boolean DEFAULT false NOT NULL,
    same_database boolean DEFAULT false NOT NULL,
    refused boolean DEFAULT false NOT NULL,
    notice text,
    error text,
    created_at double precision NOT NULL,
    started_at double precision,
    finished_at double precision
);
CREATE SEQUENCE public.runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.runs_id_seq OWNED BY public.runs.id;
CREATE TABLE public.schedules (
    id bigint NOT NULL,
    key text NOT NULL,
    name text NOT NULL,
    job text,
    function text,
    folder text,
    trigger text NOT NULL,
    mixed boolean DEFAULT false NOT NULL,
    overlap character varying(24) NOT NULL,
    missed character varying(24) NOT NULL,
    max_running integer NOT NULL,
    queue_capacity integer NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    listening_since double precision NOT NULL,
    anchor double precision NOT NULL,
    rested_at double precision,
    judged_to double precision NOT NULL,
    held text NOT NULL,
    next_at double precision,
    wake_below integer,
    error text,
    retry_at double precision DEFAULT '0'::double precision NOT NULL,
    CONSTRAINT job_or_function CHECK (((job IS NULL) <> (function IS NULL)))
);
CREATE SEQUENCE public.schedules_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.schedules_id_seq OWNED BY public.schedules.id;
CREATE TABLE public.shifts (
    process_id text NOT NULL,
    since double precision NOT NULL,
    seen_at double precision NOT NULL
);
CREATE TABLE public.stream_cursor (
    stream text NOT NULL,
    entry text NOT NULL
);
CREATE TABLE public.subscriptions (
    type character varying(24) NOT NULL,
    subject text NOT NULL,
    schedule_id bigint NOT NULL
);
CREATE TABLE public.tasks (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    kind character varying(24) NOT NULL,
    token text NOT NULL,
    label text NOT NULL,
    state character varying(24) NOT NULL,
    rank bigint NOT NULL,
    slot integer,
    borrowed bigint DEFAULT '0'::bigint NOT NULL,
    begun boolean DEFAULT false NOT NULL,
    attempt bigint DEFAULT '0'::bigint NOT NULL,
    faults bigint DEFAULT '0'::bigint NOT NULL,
    deaths bigint DEFAULT '0'::bigint NOT NULL,
    worker text,
    not_before double precision DEFAULT '0'::double precision NOT NULL,
    sent_at double precision,
    lease_until double precision,
    watched_id bigint,
    target_key text,
    row_key text,
    status_row json,
    by_hand boolean DEFAULT false NOT NULL,
    claimed boolean DEFAULT false NOT NULL,
    committing bigint,
    outcome character varying(24),
    rows bigint DEFAULT '0'::bigint NOT NULL,
    bytes bigint DEFAULT '0'::bigint NOT NULL,
    message text,
    notes json,
    queued_at double precision NOT NULL,
    started_at double precision,
    finished_at double precision
);
CREATE SEQUENCE public.tasks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.tasks_id_seq OWNED BY public.tasks.id;
CREATE TABLE public.watched (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    key text NOT NULL,
    label text NOT NULL,
    placement json NOT NULL,
    target_key text NOT NULL,
    row_key text,
    size bigint DEFAULT '0'::bigint NOT NULL,
    expected_rows bigint DEFAULT '0'::bigint NOT NULL,
    turns bigint DEFAULT '0'::bigint NOT NULL,
    written_status text,
    settled_at double precision,
    notice text
);
CREATE SEQUENCE public.watched_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.watched_id_seq OWNED BY public.watched.id;
ALTER TABLE ONLY public.arrivals ALTER COLUMN id SET DEFAULT nextval('public.arrivals_id_seq'::regclass);
ALTER TABLE ONLY public.events ALTER COLUMN id SET DEFAULT nextval('public.events_id_seq'::regclass);
ALTER TABLE ONLY public.firings ALTER COLUMN id SET DEFAULT nextval('public.firings_id_seq'::regclass);
ALTER TABLE ONLY public.links ALTER COLUMN id SET DEFAULT nextval('public.links_id_seq'::regclass);
ALTER TABLE ONLY public.runs ALTER COLUMN id SET DEFAULT nextval('public.runs_id_seq'::regclass);
ALTER TABLE ONLY public.schedules ALTER COLUMN id SET DEFAULT nextval('public.schedules_id_seq'::regclass);
ALTER TABLE ONLY public.tasks ALTER COLUMN id SET DEFAULT nextval('public.tasks_id_seq'::regclass);
ALTER TABLE ONLY public.watched ALTER COLUMN id SET DEFAULT nextval('public.watched_id_seq'::regclass);
INSERT INTO public.alembic_version VALUES
	('0001');
INSERT INTO public.events VALUES
	(1, 'media_set_updated', 'A', 1798765959.274592, 'ec4041336b3fdad4ee63595913af9d05'),
	(2, 'media_set_updated', 'B', 1798765960.097463, '3cf927635f6a1cd41078755d6652b61f'),
	(3, 'table_updated', 'PAST.GOOD', 1798765960.251464, NULL),
	(4, 'data_updated', 'SALES', 1798765960.251464, NULL),
	(5, 'schedule_failed', 'BOTH', 1798765960.37449, NULL),
	(6, 'media_set_updated', 'A', 1798765961.466549, '76f3b9c43091b8045a26d04c560b53b0'),
	(7, 'table_updated', 'PAST.GOOD', 1798765962.311204, NULL),
	(8, 'data_updated', 'JOB_9DFB468D94', 1798765962.311204, NULL),
	(9, 'job_succeeded', 'JOB_9DFB468D94', 1798765962.352717, NULL),
	(10, 'table_updated', 'NIGHT.WHOLE', 1798765963.049781, NULL),
	(11, 'data_updated', 'KILLED', 1798765963.049781, NULL),
	(12, 'table_updated', 'NIGHT.RECORDED', 1798765963.217293, NULL),
	(13, 'data_updated', 'KILLED', 1798765963.217293, NULL);
INSERT INTO public.firings VALUES
	(1, 1, 1798765960.097463, 1798765960.113795, 'event', 2, 'started', NULL, 1, '["media_set_updated A", "media_set_updated B"]');
INSERT INTO public.installation VALUES
	('443a5e613133f01b', 'gAAAAABrNv2FqmNGHH2M3e9logC16EVNn7ywOl69CBBnIz2dmP3dNYeYQ7iUegKrQadJBgE_V5Mo02D9SwuE_R_VONrWhl8fjA==');
INSERT INTO public.jobs VALUES
	('SALES', 'sales', '{"name": "sales", "definition": "gAAAAABrNv2FZnL3eyhxczLztbZvsqBN2bPjzTkh0_f7v_vQbr_RReqOekh2balxiS9_ZlJZkJdAE9Vy4XYVNNskIHlUPOKgg0SKLsb4uwzTMxYazAEMs06mEejJV7Owogl9cPVOSOwn6U9HiNvehDqbWNJ1n47Oi9bBK6A3IkdGr2_uq6ZZOyFHkn41MNOhhHS2AQfvwJhVOnT4_N2eousA2DF5pl6l35gZ1boaxyi5aEsXcZOAGCqHqycSuC35kX1zO7-QQeD_TK3Prm8372UvQE5pjGPq92kpwK05gAyoCjmh51B9Ey4o8qEQaRqtueIqkRPzD5xYZONcWF0FXswNOx0A--AhiMVqqkAAErqDCrnO8kOGG75zU23jVtPOR6oIG1vrQCKEYxRBJ3xMVAtWAs88bGBy7RU8oyBsvhosdVKGHjJYUERgHCnSirROaC4XCgrVv5cfX5pb5A7mxrhrmT9j_ROdX2i_rmladfhjl18dzkatR0oU11xFmO4RalD7izUH9Lml", "degree": 4, "until": null, "timeout": 5400.0}');
INSERT INTO public.processes VALUES
	('aa0d8700cc9f23b9', 'scheduler', 'vm:13333', 1798765959.156311, 1798766019.156311),
	('22774f7d907ea782', 'worker', 'vm:13334', 1798765959.646489, 1798766019.646489);
INSERT INTO public.runs VALUES
	(1, 'sales', 'both', 'gAAAAABrNv2FZnL3eyhxczLztbZvsqBN2bPjzTkh0_f7v_vQbr_RReqOekh2balxiS9_ZlJZkJdAE9Vy4XYVNNskIHlUPOKgg0SKLsb4uwzTMxYazAEMs06mEejJV7Owogl9cPVOSOwn6U9HiNvehDqbWNJ1n47Oi9bBK6A3IkdGr2_uq6ZZOyFHkn41MNOhhHS2AQfvwJhVOnT4_N2eousA2DF5pl6l35gZ1boaxyi5aEsXcZOAGCqHqycSuC35kX1zO7-QQeD_TK3Prm8372UvQE5pjGPq92kpwK05gAyoCjmh51B9Ey4o8qEQaRqtueIqkRPzD5xYZONcWF0FXswNOx0A--AhiMVqqkAAErqDCrnO8kOGG75zU23jVtPOR6oIG1vrQCKEYxRBJ3xMVAtWAs88bGBy7RU8oyBsvhosdVKGHjJYUERgHCnSirROaC4XCgrVv5cfX5pb5A7mxrhrmT9j_ROdX2i_rmladfhjl18dzkatR0oU11xFmO4RalD7izUH9Lml', NULL, NULL, NULL, 'failed', 4, NULL, 5400, NULL, NULL, NULL, NULL, true, false, false, NULL, 'Failed: past.bad.', 1798765960.102307, 1798765960.102307, 1798765960.37378),
	(2, 'job_9dfb468d94', NULL, 'gAAAAABrNv2KEcSqCx-iE3fgrvpFJe8_5lVIxDtyTvhsqbEjiXHuq8VWJRp73GZXDaxYPmrrtZ08aARfoE0fw6mYMlOKMKOjV1aZQclkTbt_1E1TWvoIl68LUNDGoxONZ_drOc_vwjOyXa9vEWO0W3w99kr3HWwxOkYIdnilOwpH92DJ4_g8x0xoszInboUzr-nw9peZ0OD_5doCfqAbIGvo9b2AdaJ2UW5uTBqSsmRcUPOroLciuCx80JQjsR3R-BbxMJwxkyY9QE2Q7QS9YjiSt9av9WtHhFpOWcu4SWu-BZSxT1g-OjCIGYyv60RQQ603MQOL2407dktgZsk0QXVUBM9gw5eu1YokdRXvk5zFmOA3h-8TmUWUIHWCOAJGJZCsy0gbuEvU2yY6f5d9R9VmLyokjaCj1x_8Sl_94aa_teznN7nSsWS_Zas2tvBnBzc0H1S2STtP', NULL, NULL, NULL, 'succeeded', 4, NULL, NULL, NULL, NULL, NULL, NULL, true, false, false, NULL, NULL, 1798765962.147765, 1798765962.147765, 1798765962.352338),
	(3, 'killed', NULL, 'gAAAAABrNv2KQquCh2HhOQwgS_X6lfZirsRrvSclkg8ZJPSW99pJhWqKeg2nJBcZ8GYcXuqzJALgoVOp2DHGmC7lRl2Ltro9IuqStjAxWYmF7LyFLouRU483IsNCyn7cNpqEK4ieeekiUMogM9uWI6u6nI7NfcJZvxVWSi2vWiKZmxNdpuF7gaSEcN_6sxYAL-tHSzBcUSe5UGWLJeXcz7GTq4vxpyJ5rZwjzcpLQwPHhQp9ZN7d3xSr7a0apsFUdv5QJffMQPvEZ7NMDxIaaHO_uquD_NSkSLJTEKJ7eIRfcrhY_tTC8M5gb7awgOFcdlART-gv9DzMCO74ycIJl2rVaMNk5_cO7bIKX0jZcx7F06bTgLdqb9WP5t9unVHEIl7XKKrZ315NdOsInjLtWngGPoNDVmbN7u-OcJsECteqfBWuAe4W6fdxj5jHI-dmlGyd9TQ66gTnaZFh9ZQSijYJbI38FNW_uuvS04O56776s65M1d0QgR4_dMUJ-nOOwvBEm49ddq0SriY46oEjAWen6CtOaYQ-QxGMQUOeYh0Zmg7fykuH4qhAAxA7NX7V4TaHNr-JRBPpKGwRgwuIl__0lxMX8mZNhnLqyIChF-oIwkQYzQ83CT5KZiY2kUaotL4quTGbPAETLKZGGbN8jui6Lf07GfLyqLReEe3YKpCPHsAAwpc42u0=', NULL, NULL, NULL, 'running', 5, 'all', NULL, NULL, NULL, 1798765963.3398628, 1798765963.23026, true, false, false, NULL, NULL, 1798765962.894232, 1798765962.894232, NULL);
INSERT INTO public.schedules VALUES
	(3, 'WILDCARD', 'wildcard', NULL, 'time:time', NULL, '{"event": "table_updated", "subject": "NIGHT.LA*"}', false, 'wait', 'latest', 1, 1, false, 1798765957.46785, 1798765957.468, NULL, 1798765957.46785, '[]', NULL, NULL, NULL, 0),
	(2, 'PAUSED', 'paused', 'SALES', NULL, NULL, '{"cron": "0 9 * * *", "timezone": "Asia/Seoul"}', false, 'skip', 'latest', 1, 0, true, 1798765957.46785, 1798765957.468, NULL, 1798765957.46785, '[]', NULL, NULL, NULL, 0),
	(1, 'BOTH', 'both', 'SALES', NULL, NULL, '{"and": [{"event": "media_set_updated", "subject": "A"}, {"event": "media_set_updated", "subject": "B"}]}', false, 'wait', 'latest', 1, 1, false, 1798765957.46785, 1798765957.468, NULL, 1798765961.466549, '[["media_set_updated", "A", 1798765961.466549]]', NULL, NULL, NULL, 0);
INSERT INTO public.shifts VALUES
	('aa0d8700cc9f23b9', 1798765959.151885, 1798765963.27928);
INSERT INTO public.stream_cursor VALUES
	('datatrans:events', '1798765961465-0');
INSERT INTO public.subscriptions VALUES
	('media_set_updated', 'A', 1),
	('media_set_updated', 'B', 1),
	('table_updated', 'NIGHT.LA*', 3);
INSERT INTO public.tasks VALUES
	(1, 1, 'prepare', 'df968b5a88add748', 'prepare', 'completed', -4611686018427387904, NULL, 0, false, 1, 0, 0, 'vm:13349', 0, 1798765960.127274, NULL, NULL, NULL, NULL, NULL, false, false, NULL, NULL, 0, 0, NULL, NULL, 1798765960.111512, 1798765960.155306, 1798765960.193864),
	(2, 1, 'transfer', '5da26d5becccb652', 'past.good', 'completed', -8192, NULL, 0, false, 1, 0, 0, 'vm:13349', 0, 1798765960.198451, NULL, 1, '127.0.0.1:5432/RECORDED_TARGET/PAST.GOOD', NULL, NULL, false, false, 1, 'completed', 1, 31, NULL, NULL, 1798765960.19217, 1798765960.209983, 1798765960.254115),
	(3, 1, 'transfer', '8756ef1d2259e059', 'past.bad', 'failed', 0, NULL, 0, false, 1, 0, 0, 'vm:13350', 0, 1798765960.253562, NULL, 2, '127.0.0.1:5432/RECORDED_TARGET/PAST.BAD', NULL, NULL, false, false, NULL, 'failed', 0, 0, 'The target has no column "n". Add it, or use table_action=REPLACE.', NULL, 1798765960.192462, 1798765960.274149, 1798765960.326301),
	(4, 2, 'prepare', '8fc8d9a9e70f9080', 'prepare', 'completed', -4611686018427387904, NULL, 0, false, 1, 0, 0, 'vm:13349', 0, 1798765962.234259, NULL, NULL, NULL, NULL, NULL, false, false, NULL, NULL, 0, 0, NULL, NULL, 1798765962.149433, 1798765962.239748, 1798765962.264288),
	(5, 2, 'transfer', '79862db59dc367e8', 'past.good', 'completed', -8192, NULL, 0, false, 1, 0, 0, 'vm:13349', 0, 1798765962.265108, NULL, 3, '127.0.0.1:5432/RECORDED_TARGET/PAST.GOOD', NULL, NULL, false, false, 1, 'completed', 1, 31, NULL, NULL, 1798765962.263608, 1798765962.269633, 1798765962.312059),
	(6, 3, 'prepare', '9f3b95a276ea2c4d', 'prepare', 'completed', -4611686018427387904, NULL, 0, false, 1, 0, 0, 'vm:13349', 0, 1798765962.909665, NULL, NULL, NULL, NULL, NULL, false, false, NULL, NULL, 0, 0, NULL, NULL, 1798765962.895755, 1798765962.913537, 1798765962.948663),
	(8, 3, 'transfer', '689d059528d8a1d1', 'night.streaming', 'running', -8192, 0, 0, true, 1, 0, 0, 'vm:13349', 0, 1798765963.115385, 1798766023.125391, 4, '127.0.0.1:5432/RECORDED_TARGET/NIGHT.STREAMING', '127.0.0.1:5432/RECORDED_REPOSITORY/DT_REPO_TABLE_STATUS/NIGHT.STREAMING', '["night", "streaming", "READY"]', false, true, NULL, NULL, 0, 0, NULL, NULL, 1798765963.108741, 1798765963.121477, NULL),
	(7, 3, 'transfer', 'd13e2e5fca7edec7', 'night.whole', 'completed', -8192, NULL, 0, false, 1, 0, 0, 'vm:13349', 0, 1798765962.991604, NULL, 9, '127.0.0.1:5432/RECORDED_TARGET/NIGHT.WHOLE', '127.0.0.1:5432/RECORDED_REPOSITORY/DT_REPO_TABLE_STATUS/NIGHT.WHOLE', '["night", "whole", "READY"]', false, true, 3, 'completed', 3, 51, NULL, NULL, 1798765962.985785, 1798765962.996645, 1798765963.05523),
	(11, 3, 'transfer', '8242c01803fadfb8', 'night.recorded', 'running', -8192, 3, 0, true, 1, 0, 0, 'vm:13347', 0, 1798765963.11717, 1798766023.211322, 7, '127.0.0.1:5432/RECORDED_TARGET/NIGHT.RECORDED', '127.0.0.1:5432/RECORDED_REPOSITORY/DT_REPO_TABLE_STATUS/NIGHT.RECORDED', '["night", "recorded", "READY"]', false, true, 3, 'completed', 3, 51, NULL, NULL, 1798765963.109498, 1798765963.150079, NULL),
	(9, 3, 'transfer', '710fbd5f67ccbbe4', 'night.cleared', 'running', -8192, 1, 0, true, 1, 0, 0, 'vm:13350', 0, 1798765963.116086, 1798766023.218042, 5, '127.0.0.1:5432/RECORDED_TARGET/NIGHT.CLEARED', '127.0.0.1:5432/RECORDED_REPOSITORY/DT_REPO_TABLE_STATUS/NIGHT.CLEARED', '["night", "cleared", "READY"]', false, true, 3, NULL, 0, 51, NULL, NULL, 1798765963.109346, 1798765963.123724, NULL),
	(10, 3, 'transfer', '85225859949ed8c6', 'night.committed', 'running', -8192, 2, 0, true, 1, 0, 0, 'vm:13346', 0, 1798765963.116635, 1798766023.264166, 6, '127.0.0.1:5432/RECORDED_TARGET/NIGHT.COMMITTED', '127.0.0.1:5432/RECORDED_REPOSITORY/DT_REPO_TABLE_STATUS/NIGHT.COMMITTED', '["night", "committed", "READY"]', false, true, 3, NULL, 0, 51, NULL, NULL, 1798765963.109434, 1798765963.158902, NULL);
INSERT INTO public.watched VALUES
	(1, 1, 'PAST.GOOD', 'past.good', '[["past", "good"], ["past", "good"], [], [], null]', '127.0.0.1:5432/RECORDED_TARGET/PAST.GOOD', NULL, 8192, 0, 1, NULL, 1798765960.255011, NULL),
	(2, 1, 'PAST.BAD', 'past.bad', '[["past", "bad"], ["past", "bad"], [], [], null]', '127.0.0.1:5432/RECORDED_TARGET/PAST.BAD', NULL, 0, 0, 1, NULL, 1798765960.327562, NULL),
	(3, 2, 'PAST.GOOD', 'past.good', '[["past", "good"], ["past", "good"], [], [], null]', '127.0.0.1:5432/RECORDED_TARGET/PAST.GOOD', NULL, 8192, 0, 1, NULL, 1798765962.31231, NULL),
	(4, 3, 'NIGHT.STREAMING', 'night.streaming', '[["night", "streaming"], ["night", "streaming"], [], [], null]', '127.0.0.1:5432/RECORDED_TARGET/NIGHT.STREAMING', '127.0.0.1:5432/RECORDED_REPOSITORY/DT_REPO_TABLE_STATUS/NIGHT.STREAMING', 8192, 0, 0, NULL, NULL, NULL),
	(5, 3, 'NIGHT.CLEARED', 'night.cleared', '[["night", "cleared"], ["night", "cleared"], [], [], null]', '127.0.0.1:5432/RECORDED_TARGET/NIGHT.CLEARED', '127.0.0.1:5432/RECORDED_REPOSITORY/DT_REPO_TABLE_STATUS/NIGHT.CLEARED', 8192, 0, 0, NULL, NULL, NULL),
	(6, 3, 'NIGHT.COMMITTED', 'night.committed', '[["night", "committed"], ["night", "committed"], [], [], null]', '127.0.0.1:5432/RECORDED_TARGET/NIGHT.COMMITTED', '127.0.0.1:5432/RECORDED_REPOSITORY/DT_REPO_TABLE_STATUS/NIGHT.COMMITTED', 8192, 0, 0, NULL, NULL, NULL),
	(7, 3, 'NIGHT.RECORDED', 'night.recorded', '[["night", "recorded"], ["night", "recorded"], [], [], null]', '127.0.0.1:5432/RECORDED_TARGET/NIGHT.RECORDED', '127.0.0.1:5432/RECORDED_REPOSITORY/DT_REPO_TABLE_STATUS/NIGHT.RECORDED', 8192, 0, 0, NULL, NULL, NULL),
	(8, 3, 'NIGHT.LATER', 'night.later', '[["night", "later"], ["night", "later"], [], [], null]', '127.0.0.1:5432/RECORDED_TARGET/NIGHT.LATER', '127.0.0.1:5432/RECORDED_REPOSITORY/DT_REPO_TABLE_STATUS/NIGHT.LATER', 8192, 0, 0, NULL, NULL, NULL),
	(9, 3, 'NIGHT.WHOLE', 'night.whole', '[["night", "whole"], ["night", "whole"], [], [], null]', '127.0.0.1:5432/RECORDED_TARGET/NIGHT.WHOLE', '127.0.0.1:5432/RECORDED_REPOSITORY/DT_REPO_TABLE_STATUS/NIGHT.WHOLE', 8192, 0, 1, 'COMPLETED', 1798765963.055639, NULL);
SELECT pg_catalog.setval('public.arrivals_id_seq', 3, true);
SELECT pg_catalog.setval('public.events_id_seq', 13, true);
SELECT pg_catalog.setval('public.firings_id_seq', 1, true);
SELECT pg_catalog.setval('public.links_id_seq', 1, false);
SELECT pg_catalog.setval('public.runs_id_seq', 3, true);
SELECT pg_catalog.setval('public.schedules_id_seq', 3, true);
SELECT pg_catalog.setval('public.tasks_id_seq', 11, true);
SELECT pg_catalog.setval('public.watched_id_seq', 9, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkey PRIMARY KEY (version_num);
ALTER TABLE ONLY public.arrivals
    ADD CONSTRAINT arrivals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.firings
    ADD CONSTRAINT firings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.links
    ADD CONSTRAINT links_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.links
    ADD CONSTRAINT one_link_per_name UNIQUE (child_key, label);
ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT one_schedule_per_name UNIQUE (key);
ALTER TABLE ONLY public.watched
    ADD CONSTRAINT one_watch_per_table UNIQUE (run_id, key);
ALTER TABLE ONLY public.processes
    ADD CONSTRAINT processes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.rejects
    ADD CONSTRAINT rejects_pkey PRIMARY KEY (entry);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.shifts
    ADD CONSTRAINT shifts_pkey PRIMARY KEY (process_id);
ALTER TABLE ONLY public.stream_cursor
    ADD CONSTRAINT stream_cursor_pkey PRIMARY KEY (stream);
ALTER TABLE ONLY public.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (subject, type, schedule_id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.watched
    ADD CONSTRAINT watched_pkey PRIMARY KEY (id);
CREATE INDEX arrivals_by_schedule ON public.arrivals USING btree (schedule_id, at);
CREATE UNIQUE INDEX degree_holds ON public.tasks USING btree (run_id, slot) WHERE (slot IS NOT NULL);
CREATE INDEX events_by_time ON public.events USING btree (at);
CREATE INDEX firings_by_schedule ON public.firings USING btree (schedule_id, id);
CREATE INDEX firings_by_time ON public.firings USING btree (recorded_at);
CREATE INDEX ix_links_run_id ON public.links USING btree (run_id);
CREATE UNIQUE INDEX one_firing_per_event ON public.firings USING btree (schedule_id, event_id) WHERE ((cause)::text = 'event'::text);
CREATE UNIQUE INDEX one_firing_per_instant ON public.firings USING btree (schedule_id, instant) WHERE ((cause)::text = 'time'::text);
CREATE UNIQUE INDEX one_live_run_per_name ON public.runs USING btree (name) WHERE (((state)::text = 'running'::text) AND (schedule IS NULL));
CREATE UNIQUE INDEX one_live_transfer_per_status_row ON public.tasks USING btree (row_key) WHERE ((slot IS NOT NULL) OR begun);
CREATE UNIQUE INDEX one_live_transfer_per_target ON public.tasks USING btree (target_key) WHERE ((slot IS NOT NULL) OR begun);
CREATE UNIQUE INDEX one_open_step_per_run ON public.tasks USING btree (run_id, kind) WHERE ((finished_at IS NULL) AND (watched_id IS NULL));
CREATE UNIQUE INDEX one_open_transfer_per_table ON public.tasks USING btree (watched_id) WHERE (finished_at IS NULL);
CREATE INDEX open_tasks_by_target ON public.tasks USING btree (target_key, run_id) WHERE (finished_at IS NULL);
CREATE INDEX rejects_by_time ON public.rejects USING btree (at);
CREATE UNIQUE INDEX repeats_count_once ON public.events USING btree (fingerprint) WHERE (fingerprint IS NOT NULL);
CREATE INDEX runs_by_end ON public.runs USING btree (finished_at);
CREATE INDEX runs_by_name ON public.runs USING btree (name, id);
CREATE INDEX runs_by_schedule ON public.runs USING btree (schedule, state);
CREATE INDEX runs_by_state ON public.runs USING btree (state);
CREATE INDEX schedules_awaiting_an_end ON public.schedules USING btree (wake_below) WHERE (wake_below IS NOT NULL);
CREATE INDEX schedules_by_instant ON public.schedules USING btree (next_at);
CREATE INDEX subscriptions_by_schedule ON public.subscriptions USING btree (schedule_id);
CREATE INDEX tasks_by_end ON public.tasks USING btree (run_id, finished_at);
CREATE INDEX tasks_in_order ON public.tasks USING btree (run_id, state, rank, id);
ALTER TABLE ONLY public.firings
    ADD CONSTRAINT firings_schedule_id_fkey FOREIGN KEY (schedule_id) REFERENCES public.schedules(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_job_fkey FOREIGN KEY (job) REFERENCES public.jobs(key);
ALTER TABLE ONLY public.subscriptions
    ADD CONSTRAINT subscriptions_schedule_id_fkey FOREIGN KEY (schedule_id) REFERENCES public.schedules(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.runs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.watched
    ADD CONSTRAINT watched_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.runs(id) ON DELETE CASCADE;
