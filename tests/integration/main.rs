//! Tests of the real binary on a real PostgreSQL. They are one program, so that they link once.

mod support;

mod harness;
