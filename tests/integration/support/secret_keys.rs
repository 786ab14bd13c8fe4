//! The key file that a server on an external database needs for secrets.

use std::fs;

use super::{Sandbox, Server};

/// Writes a key file with a key for each letter, and returns its path.
pub fn key_file(sandbox: &Sandbox, name: &str, letters: &str) -> String {
    let keys: Vec<_> = letters.chars().map(|letter| letter.to_string().repeat(64) + "\n").collect();
    fs::write(sandbox.join(name), keys.concat()).unwrap();
    sandbox.join(name)
}

/// A server on an external database, and the folder of its key file.
pub async fn server_with_key(args: &[&str]) -> (Server, Sandbox) {
    let sandbox = Sandbox::new();
    let key = key_file(&sandbox, "key", "a");
    (Server::with(&[&["--secret-key-file", &key], args].concat()).await, sandbox)
}
