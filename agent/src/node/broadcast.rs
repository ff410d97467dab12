//! `Broadcast`: writes a file here while passing it down a tree of the job's other nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use skerry_model::limits::MAX_PATH_BYTES;
use skerry_model::{Text, Timestamp};
use skerry_proto::v1::broadcast_request::Message as Part;
use skerry_proto::v1::{self, BroadcastOpening, NodeAddress, NodeFailure};
use skerry_supervisor::protocol::FileOrder;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Status, Streaming};

use super::door::{Door, ticket_of};
use crate::jobs::read_answer;

/// Each branch holds copies of a few pieces.
const MAX_FANOUT: usize = 8;
/// For a disk to take one piece, or to finish the file. A node waits so long again for each level
/// below it, so that the one that is stuck is the one that is named.
const PATIENCE: Duration = Duration::from_secs(120);

/// Gives the nodes that did not get the file, this one too.
pub async fn broadcast(
    door: &Door,
    request: Request<Streaming<v1::BroadcastRequest>>,
) -> Result<Vec<NodeFailure>, Status> {
    let ticket = ticket_of(&request)?;
    let mut incoming = request.into_inner();
    let Some(Part::Opening(opening)) = incoming.message().await?.and_then(|it| it.message) else {
        return Err(Status::unauthenticated("the call did not open with a credential"));
    };
    let visit = door.admit(&ticket, opening.credential.clone()).await?;
    if visit.step.is_some() {
        return Err(Status::permission_denied("the credential is only for a step"));
    }
    check_descendants(&opening.descendants, &visit.nodes, &door.node)?;
    let order = order_of(&opening, &door.node)?;
    let writer = visit.open(|supervisor| supervisor.write_file(&order)).await?;

    // Dropping the tree, as an error here does, makes every node discard the file.
    let mut tree = Tree::default();
    let here = door.node.clone();
    tree.grow(vec![here.clone()], PATIENCE, async move |parts| {
        Vec::from_iter(write(writer, parts).await.err().map(|cause| failure(&here, cause)))
    });
    let fanout = (opening.fanout as usize).clamp(1, MAX_FANOUT);
    for nodes in branches(&opening.descendants, fanout) {
        let opening = BroadcastOpening { descendants: nodes.to_vec(), ..opening.clone() };
        let authority = visit.membership.authority.clone();
        let patience = PATIENCE.saturating_mul(levels(nodes.len(), fanout) + 1);
        let names = nodes.iter().map(|node| node.node.clone()).collect();
        tree.grow(names, patience, move |parts| pass_on(authority, opening, parts));
    }
    let mut bytes = 0_u64;
    loop {
        match incoming.message().await?.and_then(|request| request.message) {
            Some(Part::Data(data)) => {
                bytes = bytes.saturating_add(data.len() as u64);
                tree.send(Part::Data(data)).await;
            }
            Some(Part::TotalBytes(total)) if total == bytes => {
                tree.send(Part::TotalBytes(total)).await;
                return Ok(tree.finish().await);
            }
            _ => return Err(Status::data_loss(format!("the file broke off after {bytes} bytes"))),
        }
    }
}

/// The agent is root, and so dials no address on a user's word.
fn check_descendants(
    descendants: &[NodeAddress],
    signed: &[NodeAddress],
    me: &str,
) -> Result<(), Status> {
    let others = signed.iter().filter(|other| other.node != me);
    let mut others = BTreeMap::from_iter(others.map(|other| (&other.node, &other.address)));
    match descendants.iter().find(|named| others.remove(&named.node) != Some(&named.address)) {
        Some(stray) => Err(Status::invalid_argument(format!(
            "{} is named twice, or is not one of the job's nodes at that address",
            Text::from(stray.node.as_str())
        ))),
        None => Ok(()),
    }
}

fn order_of(opening: &BroadcastOpening, node: &str) -> Result<FileOrder, Status> {
    let BroadcastOpening { ref path, mode, force, modified, make_folder, .. } = *opening;
    let path = match opening.node_name_at.map(|at| path.split_at_checked(at as usize)) {
        None => path.clone(),
        Some(Some((start, end))) => [start, b"_", node.as_bytes(), end].concat(),
        Some(None) => return Err(Status::invalid_argument("the node's name lies beyond the path")),
    };
    if !path.starts_with(b"/") || path.len() > MAX_PATH_BYTES {
        let problem =
            format!("the destination is not an absolute path of up to {MAX_PATH_BYTES} bytes");
        return Err(Status::invalid_argument(problem));
    }
    let modified = modified.map(|at| Timestamp(at).seconds());
    Ok(FileOrder { path, mode, force, modified, make_folder })
}

/// The first node of each is this one's child, and serves the rest.
fn branches<T>(descendants: &[T], fanout: usize) -> impl Iterator<Item = &[T]> {
    descendants.chunks(descendants.len().div_ceil(fanout).max(1))
}

/// The depth of a branch of so many nodes.
fn levels(nodes: usize, fanout: usize) -> u32 {
    let below = |&nodes: &usize| (nodes > 1).then(|| (nodes - 1).div_ceil(fanout));
    std::iter::successors(Some(nodes), below).count() as u32
}

fn failure(node: &str, cause: impl Into<Vec<u8>>) -> NodeFailure {
    NodeFailure { node: node.into(), cause: cause.into() }
}

/// When a branch's first node fails as a whole, the file has not reached the others.
fn branch_failure(nodes: &[String], cause: &str) -> Vec<NodeFailure> {
    let Some((first, rest)) = nodes.split_first() else { return Vec::new() };
    let cut_off = |node: &String| failure(node, format!("{first} did not pass the file on"));
    [failure(first, cause)].into_iter().chain(rest.iter().map(cut_off)).collect()
}

/// Where each part of the file goes: this node's writer, and its children.
#[derive(Default)]
struct Tree(Vec<Branch>);

struct Branch {
    nodes: Vec<String>,
    patience: Duration,
    parts: mpsc::Sender<Part>,
    /// One task, which is emptied if it is given up on.
    task: JoinSet<Vec<NodeFailure>>,
}

impl Tree {
    fn grow<F>(
        &mut self,
        nodes: Vec<String>,
        patience: Duration,
        work: impl FnOnce(mpsc::Receiver<Part>) -> F,
    ) where
        F: Future<Output = Vec<NodeFailure>> + Send + 'static,
    {
        let (parts, queued) = mpsc::channel(1);
        self.0.push(Branch { nodes, patience, parts, task: JoinSet::from_iter([work(queued)]) });
    }

    /// Goes at the pace of the slowest branch that has not failed.
    async fn send(&mut self, part: Part) {
        for branch in self.0.iter_mut().filter(|branch| !branch.task.is_empty()) {
            if timeout(branch.patience, branch.parts.send(part.clone())).await.is_err() {
                branch.task.shutdown().await;
            }
        }
    }

    async fn finish(self) -> Vec<NodeFailure> {
        let mut failures = Vec::new();
        for Branch { nodes, patience, parts, mut task } in self.0 {
            drop(parts);
            failures.extend(match timeout(patience, task.join_next()).await {
                Ok(Some(Ok(failures))) => failures,
                _ => branch_failure(&nodes, "it stopped taking the file"),
            });
        }
        failures
    }
}

async fn write(mut writer: UnixStream, mut parts: mpsc::Receiver<Part>) -> Result<(), Vec<u8>> {
    while let Some(part) = parts.recv().await {
        let bytes = match part {
            Part::Data(data) => FileOrder::piece(&data),
            Part::TotalBytes(_) => FileOrder::END.into(),
            Part::Opening(_) => continue,
        };
        if writer.write_all(&bytes).await.is_err() {
            break;
        }
    }
    drop(parts);
    FileOrder::result(&read_answer(&mut writer).await)
}

/// Calls the first of the opening's descendants, or else the next that answers, to serve the rest.
async fn pass_on(
    authority: String,
    mut opening: BroadcastOpening,
    parts: mpsc::Receiver<Part>,
) -> Vec<NodeFailure> {
    let mut failures = Vec::new();
    while !opening.descendants.is_empty() {
        let nodes = Vec::from_iter(opening.descendants.iter().map(|node| node.node.clone()));
        let child = opening.descendants.remove(0);
        let mut client = match skerry_proto::node::connect(&authority, &child).await {
            Ok(client) => client,
            Err(unreachable) => {
                failures.push(failure(&child.node, unreachable.to_string()));
                continue;
            }
        };
        let parts = tokio_stream::once(Part::Opening(opening)).chain(ReceiverStream::new(parts));
        let requests = parts.map(|part| v1::BroadcastRequest { message: Some(part) });
        failures.extend(match client.broadcast(requests).await {
            Ok(answer) => answer.into_inner().failures,
            Err(status) => branch_failure(&nodes, status.message()),
        });
        break;
    }
    failures
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousand_nodes_make_a_shallow_tree() {
        let sizes =
            |nodes, fanout| Vec::from_iter(branches(&vec![(); nodes], fanout).map(<[_]>::len));
        assert_eq!([sizes(0, 8), sizes(3, 8), sizes(7, 2)], [vec![], vec![1, 1, 1], vec![4, 3]]);
        assert_eq!([levels(1, 8), levels(9, 8), levels(1000, 8), levels(5, 1)], [1, 2, 5, 5]);
    }

    #[tokio::test]
    async fn a_stuck_branch_is_named_and_holds_up_no_other() {
        let mut tree = Tree::default();
        tree.grow(vec!["n2".into(), "n3".into()], Duration::from_millis(1), async |_parts| {
            std::future::pending().await
        });
        tree.grow(vec!["n4".into()], PATIENCE, async |parts| {
            let parts: Vec<Part> = ReceiverStream::new(parts).collect().await;
            vec![failure("n4", format!("got {}", parts.len()))]
        });
        for _ in 0..5 {
            tree.send(Part::Data(vec![1])).await;
        }
        let stuck = failure("n2", "it stopped taking the file");
        let cut_off = failure("n3", "n2 did not pass the file on");
        assert_eq!(tree.finish().await, [stuck, cut_off, failure("n4", "got 5")]);
    }
}
