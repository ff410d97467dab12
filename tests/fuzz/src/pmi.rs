//! What tasks write to `PMI_FD`, against the real servers of two nodes.
//!
//! A byte from 1 to 3 in the input says which of the three tasks writes what follows.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use skerry_supervisor::mpi::Server;
use skerry_supervisor::stream::{FromStep, Mpi, PeerMessage, StepLaunch, World, WorldNode};

const RANKS: [&[u32]; 2] = [&[0, 1], &[2]];

pub fn check(input: &[u8]) -> bool {
    let (mut servers, mut tasks) = start();
    let (mut speaker, mut is_aborted) = (0, false);
    let is_switch = |byte: &u8| (1..=3).contains(byte);
    for part in input.split_inclusive(is_switch) {
        let switch = part.last().filter(|byte| is_switch(byte));
        // A task that the server has hung up on cannot write, and that is no fault.
        tasks[speaker].write_all(&part[..part.len() - usize::from(switch.is_some())]).ok();
        is_aborted |= settle(&mut servers);
        for task in &mut tasks {
            task.read_to_end(&mut Vec::new()).ok();
        }
        speaker = switch.map_or(speaker, |&byte| usize::from(byte) - 1);
    }
    !is_aborted
}

fn start() -> (Vec<Server>, Vec<UnixStream>) {
    let node = |place: usize| WorldNode { name: format!("n{place}"), ranks: RANKS[place].into() };
    let (mut servers, mut tasks) = (Vec::new(), Vec::new());
    for (position, ranks) in (0..).zip(RANKS) {
        let nodes = vec![node(0), node(1)];
        let world = World { name: "7.0".into(), size: 3, position, nodes, secret: 0 };
        let launch = StepLaunch { mpi: Mpi::Pmi2.into(), world, ..StepLaunch::default() };
        let mut server = Server::start(&launch).expect("a sound world");
        for &rank in ranks {
            let setup = server.prepare_task(rank).expect("a socket pair");
            let task = UnixStream::from(setup.socket.expect("PMI has a socket"));
            task.set_nonblocking(true).expect("a socket");
            tasks.push(task);
        }
        servers.push(server);
    }
    (servers, tasks)
}

/// Carries the servers' messages as `srun` would, and says whether one of them aborted the step.
fn settle(servers: &mut [Server]) -> bool {
    let mut is_aborted = false;
    servers.iter_mut().for_each(Server::serve);
    while let Some((sender, message)) =
        (0..).zip(&mut *servers).find_map(|(place, server)| Some((place, server.next_message()?)))
    {
        let FromStep::Peer(PeerMessage { place, data }) = message else {
            is_aborted = true;
            continue;
        };
        for (_, server) in (0..).zip(&mut *servers).filter(|it| place.unwrap_or(it.0) == it.0) {
            server.receive(PeerMessage { place: Some(sender), data: data.clone() });
        }
    }
    is_aborted
}
