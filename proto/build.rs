//! Compiles the `.proto` files, with no need for protoc.

use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=skerry");
    println!("cargo::rerun-if-changed=etcd");
    let services = [
        "skerry/v1/controller.proto",
        "skerry/v1/agent.proto",
        "skerry/v1/enrolment.proto",
        "skerry/v1/step.proto",
    ];
    let descriptors = std::path::Path::new(&std::env::var("OUT_DIR")?).join("services.bin");
    std::fs::write(descriptors, protox::compile(services, ["."])?.encode_to_vec())?;

    let all = services.into_iter().chain([
        "skerry/store/v1/records.proto",
        "skerry/store/v1/failover.proto",
        "etcd/etcd.proto",
    ]);
    // What holds a secret cannot be printed, and so cannot reach a log.
    let builder = tonic_prost_build::configure().skip_debug([".skerry.v1.JoinRequest"]);
    // Most jobs in a long queue lack these, and would carry their room about.
    let rare = ["Job.run", "Job.ending", "Job.promise", "Run.full_request"];
    let builder = rare.iter().fold(builder, |it, field| it.boxed(format!(".skerry.v1.{field}")));
    builder.codec_path("crate::codec::Codec").compile_fds(protox::compile(all, ["."])?)?;
    Ok(())
}
