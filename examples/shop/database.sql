-- One environment's database. As a superuser: psql -v name=shop_staging -f database.sql
\set ON_ERROR_STOP on
\set a :name _a
\set b :name _b

-- A role has one password, so two roles log in by turns. Both get their rights from a third.
CREATE ROLE :"name";
CREATE ROLE :"a" IN ROLE :"name";
CREATE ROLE :"b" IN ROLE :"name";
CREATE DATABASE :"name" OWNER :"name";
REVOKE CONNECT ON DATABASE :"name" FROM PUBLIC;

\connect :name
SET ROLE :"name";
CREATE TABLE products (name text PRIMARY KEY, cents integer NOT NULL);
CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    product text NOT NULL REFERENCES products,
    placed_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO products VALUES ('hay', 450), ('oats', 1200);
