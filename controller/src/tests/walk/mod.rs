//! Makes every call in every role, through the real socket and TLS port, and compares with `table`.
//!
//! Agents serve the Node service, which `tests/cluster/node_access.rs` walks likewise.

mod roles;
mod scene;
mod table;

use prost::Message;
use prost::bytes::{Buf, BufMut};
use skerry_proto::{CALLER_HEADER, FILE_DESCRIPTOR_SET, refusal_of, v1};
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::{Code, Request, Status};

use self::roles::Caller;
use self::scene::Scene;
use self::table::TABLE;
use super::harness::soon;

/// Passes messages on as they are, so that one client can make any call.
struct Verbatim;

impl Codec for Verbatim {
    type Encode = Vec<u8>;
    type Decode = Vec<u8>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Verbatim {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Verbatim {
    type Item = Vec<u8>;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Vec<u8>>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining()).into()))
    }
}

/// Gives the first message of the answer, if it has one.
async fn call(caller: &Caller, path: &str, message: Vec<u8>) -> Result<Option<Vec<u8>>, Status> {
    let mut request = Request::new(message);
    if let Some(user) = caller.vouches_for {
        request.metadata_mut().insert(CALLER_HEADER, user.parse().unwrap());
    }
    let mut client = tonic::client::Grpc::new(caller.channel.clone());
    client.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let answer = client.server_streaming(request, path.parse().unwrap(), Verbatim).await?;
    let first = answer.into_inner().message().await?;
    // This call succeeds as a whole, and lists the jobs that it refused.
    if path.ends_with("/ControlJobs") {
        let answer = v1::ControlJobsResponse::decode(first.as_deref().unwrap()).unwrap();
        if let Some(refusal) = answer.refusals.into_iter().find_map(|it| it.refusal) {
            return Err(skerry_proto::status_of(&skerry_proto::Wire::from_wire(refusal)?));
        }
    }
    Ok(first)
}

/// As the table writes it. Any other failure, such as a request that is wrong, matches no cell.
fn mark<T>(outcome: &Result<T, Status>) -> char {
    use std::error::Error;
    match outcome {
        Ok(_) => 'Y',
        Err(status) if status.source().is_some() => 't',
        Err(status) if status.code() == Code::Unauthenticated => 'x',
        Err(status) if status.code() == Code::PermissionDenied && refusal_of(status).is_some() => {
            '-'
        }
        Err(_) => '?',
    }
}

fn full_path(call: &str) -> String {
    if call.starts_with("grpc.") { format!("/{call}") } else { format!("/skerry.v1.{call}") }
}

#[test]
fn every_rpc_is_in_the_table() {
    let set = prost_types::FileDescriptorSet::decode(FILE_DESCRIPTOR_SET).unwrap();
    let services = set.file.iter().flat_map(|file| &file.service);
    for service in services.filter(|service| service.name() != "Node") {
        for method in &service.method {
            let call = format!("{}/{}", service.name(), method.name());
            let is_served = |row: &table::Row| row.0 == call && row.1.contains('Y');
            assert!(TABLE.iter().any(is_served), "{call} needs a row in walk/table.rs");
        }
    }
}

#[tokio::test]
async fn every_role_gets_its_calls_and_no_others() {
    let (scene, callers) = Scene::with_callers().await;
    let mut surprises = Vec::new();
    for (name, marks, request) in TABLE {
        let expected = Vec::from_iter(marks.chars().filter(|mark| *mark != ' '));
        assert_eq!(expected.len(), roles::COLUMNS, "in the row of {name}");
        for (caller, expected) in callers.iter().zip(expected) {
            let outcome = soon(call(caller, &full_path(name), request(&scene))).await.map(drop);
            if mark(&outcome) != expected {
                let outcome = outcome.map_err(|it| format!("{:?}: {}", it.code(), it.message()));
                surprises
                    .push(format!("{name} by {}: not {expected} but {outcome:?}", caller.role));
            }
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}
