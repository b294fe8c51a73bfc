CREATE SCHEMA :"run"
    CREATE TABLE invoices (order_id text PRIMARY KEY, body jsonb NOT NULL);
