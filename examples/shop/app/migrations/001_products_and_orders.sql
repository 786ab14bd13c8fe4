CREATE TABLE products (name text PRIMARY KEY, cents integer NOT NULL);
CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    product text NOT NULL REFERENCES products,
    placed_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO products VALUES ('hay', 450), ('oats', 1200);
