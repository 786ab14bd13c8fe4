fn main() -> std::process::ExitCode {
    rollfarm::run()
}
