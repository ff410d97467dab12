fn main() -> std::process::ExitCode {
    skerry::run()
}
