-- One environment's database. As a superuser: psql -v name=shop_staging -f database.sql
\set ON_ERROR_STOP on
\set a :name _a
\set b :name _b

-- A role has one password, so two roles log in by turns. Both act as a third, which owns the tables.
CREATE ROLE :"name";
CREATE ROLE :"a" IN ROLE :"name";
CREATE ROLE :"b" IN ROLE :"name";
ALTER ROLE :"a" SET role = :'name';
ALTER ROLE :"b" SET role = :'name';
CREATE DATABASE :"name" OWNER :"name";
REVOKE CONNECT ON DATABASE :"name" FROM PUBLIC;
