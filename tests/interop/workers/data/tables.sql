CREATE SCHEMA :"run"
    CREATE TABLE invoices (order_id text NOT NULL, body jsonb NOT NULL)
    CREATE TABLE offsets (partition integer PRIMARY KEY, resume_at bigint NOT NULL);
