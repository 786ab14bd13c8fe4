fn main() {
    // It is compiled in, and cargo would not notice a new file in it.
    println!("cargo:rerun-if-changed=dashboard/dist");
}
