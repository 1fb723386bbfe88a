//! Generates the Rust side of every protocol in `schema/`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=schema");
    let mut files =
        std::fs::read_dir("schema")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    tonic_prost_build::configure().bytes(".").compile_fds(protox::compile(files, ["schema"])?)?;
    Ok(())
}
