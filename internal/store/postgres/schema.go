package postgres

// schemaSQL makes the tables, in the role's current schema. It is one transaction.
//
// Journals are deleted as fast as they come, and the default thresholds of autovacuum are a share of the table. These are
// a number of rows, with no throttle. A vacuum does not shorten the tables, since that takes a lock which stops every commit.
// Bytes are not compressed, which would cost the database more than all else.
const schemaSQL = `
CREATE TABLE rootmeta_store (
	id     uuid PRIMARY KEY,
	life   bigint NOT NULL,
	bucket bytea
);
CREATE TABLE rootmeta_counters (
	process uuid,
	lane    integer,
	counter bigint,
	PRIMARY KEY (process, lane, counter)
) WITH (` + vacuumSQL + `);
CREATE TABLE rootmeta_files (
	dir   text COLLATE "C",
	base  text COLLATE "C",
	nonce uuid NOT NULL,
	data  bytea, -- NULL if the bytes are a blob
	PRIMARY KEY (dir, base)
) WITH (` + vacuumSQL + `, toast.vacuum_truncate = false, toast.autovacuum_vacuum_scale_factor = 0.02, toast.autovacuum_vacuum_cost_delay = 0);
CREATE TABLE rootmeta_blobs (
	nonce   uuid PRIMARY KEY,
	data    bytea, -- NULL if the bytes are in the bucket
	expires timestamptz, -- NULL while a file has them
	doomed  boolean NOT NULL DEFAULT false
) WITH (toast.vacuum_truncate = false, toast.autovacuum_vacuum_scale_factor = 0.02, toast.autovacuum_vacuum_cost_delay = 0);
CREATE INDEX ON rootmeta_blobs (expires) WHERE expires IS NOT NULL;
ALTER TABLE rootmeta_files ALTER data SET STORAGE EXTERNAL;
ALTER TABLE rootmeta_blobs ALTER data SET STORAGE EXTERNAL;
INSERT INTO rootmeta_store VALUES (gen_random_uuid(), 1)`

const vacuumSQL = `vacuum_truncate = false, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0`

// sessionSQL is for speed, and for getting rid of a client that has vanished. No promise rests on it.
//
// Every statement has one good plan, by the primary keys. A plan that was made while a table was small would go on
// scanning it.
//
// Each attempt has a limit on its time already, which grows if the statement is only slow. Under a fixed limit of the
// database's, such a statement would fail for ever. Only PostgreSQL 17 and later have transaction_timeout.
const sessionSQL = `
SET statement_timeout = 0; SET lock_timeout = 0;
SELECT set_config('transaction_timeout', '0', false) WHERE current_setting('transaction_timeout', true) IS NOT NULL;
SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_mergejoin = off; SET enable_hashjoin = off;
SET plan_cache_mode = force_generic_plan; SET jit = off;
SET default_transaction_isolation = 'read committed'; SET client_encoding = 'UTF8';
SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 5`
