//! What the watchdog is told of the writer.

use std::time::Duration;

use skerry_proto::v1;

use super::harness::Cluster;

#[tokio::test]
#[allow(clippy::await_holding_lock, reason = "holding it is what hangs the disk")]
async fn a_writer_that_hangs_on_the_disk_has_no_pulse_until_it_moves_again() {
    let cluster = Cluster::start().await;
    let (helm, mut client) = (cluster.controller.helm(), cluster.client());
    let hung_disk = cluster.faults();
    let call =
        tokio::spawn(async move { client.reconfigure(v1::ReconfigureRequest::default()).await });
    let missed = async {
        while helm.is_working() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), missed).await.unwrap();
    drop(hung_disk);
    call.await.unwrap().unwrap();
    let back = async {
        while !helm.is_working() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), back).await.unwrap();
}
