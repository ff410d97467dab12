use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

use super::*;

const MAX_STRANGERS: usize = 64;

/// A visitor that is said to come from 127.0.0.`host`, and its other end.
async fn visit(lobby: &Lobby, host: u8) -> (Visitor, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let caller = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    (lobby.enter(listener.accept().await.unwrap().0, [127, 0, 0, host].into()), caller)
}

fn is_in(visitor: &Visitor) -> bool {
    visitor.ticket.lobby.guests().charge(visitor.ticket.number, 0)
}

#[tokio::test]
async fn a_flood_pushes_out_only_its_own_oldest() {
    let lobby = Lobby::for_strangers(MAX_STRANGERS);
    let (bystander, _) = visit(&lobby, 1).await;
    let mut flood = Vec::new();
    for _ in 0..MAX_STRANGERS + 1 {
        flood.push(visit(&lobby, 2).await.0);
    }
    assert!(is_in(&bystander));
    assert_eq!(flood.iter().position(is_in), Some(2));
    drop(flood);
    assert_eq!(lobby.guests().all.len(), 1);
}

#[tokio::test]
async fn strangers_share_a_budget_of_bytes_that_a_pass_lifts() {
    let lobby = Lobby::for_strangers(MAX_STRANGERS);
    let [modest, greedy, known] =
        [visit(&lobby, 1).await.0, visit(&lobby, 1).await.0, visit(&lobby, 1).await.0];
    let charge = |visitor: &Visitor, bytes| lobby.guests().charge(visitor.ticket.number, bytes);
    let _pass = known.ticket.admit();
    assert!(charge(&known, MAX_STRANGERS_BYTES * 2) && charge(&greedy, MAX_STRANGERS_BYTES));
    assert!(charge(&modest, 1) && !is_in(&greedy));
    assert_eq!(lobby.guests().bytes, 1);
}

#[tokio::test]
async fn a_connection_without_a_call_is_closed_in_time() {
    let lobby = Lobby::for_strangers(MAX_STRANGERS);
    let (visitor, mut caller) = visit(&lobby, 1).await;
    let pass = visitor.ticket.admit();
    lobby.guests().expel_idlers(Instant::now() + PATIENCE);
    assert!(is_in(&visitor));
    drop(pass);
    lobby.guests().expel_idlers(Instant::now() + PATIENCE);
    assert_eq!(caller.read(&mut [0]).await.unwrap(), 0);
}
