//! The shortest way to each bug that a seed has found, since seeds change with the simulation.

use std::time::Duration;

use super::clients::Wish;
use super::faults::Weather;
use super::workload::Work;
use super::world::World;

/// A controller without agents or faults, and two jobs to submit.
fn calm_world() -> World {
    let mut world = World::new(0);
    world.weather = Weather::default();
    world.work = (0..2).map(|index| Work::choose(index, 2, &mut world.dice)).collect();
    world.start_controller();
    world
}

impl World {
    fn wait_a_second(&mut self) {
        let until = self.now.plus(Duration::from_secs(1));
        self.at(until, |_| ());
        while self.now < until {
            self.step();
        }
    }

    /// Submits these in one batch, each under its own key. Gives the refusals' causes.
    fn submit<const N: usize>(&mut self, work: [usize; N]) -> [Result<(), String>; N] {
        let calls = work.map(|work| self.hand_in(work as u64, &Wish::Submit(work)));
        self.wait_a_second();
        calls.map(|mut call| call.try_recv().unwrap().map(drop).map_err(|refusal| refusal.cause))
    }
}

#[test]
fn a_retry_is_not_answered_from_a_batch_that_the_disk_may_yet_lose() {
    let mut world = calm_world();
    assert_eq!(world.submit([0]), [Ok(())]);
    world.disk.state().next_failure_lands = Some(false);
    world.hand_in(1, &Wish::Submit(1));
    world.disk.state().cannot_reopen = true;
    world.wait_a_second();
    let [earlier, doubtful] = world.submit([0, 1]);
    assert_eq!(earlier, Ok(()));
    assert!(doubtful.unwrap_err().ends_with("may or may not have been saved"));
}

#[test]
fn a_retry_of_a_stored_request_succeeds_though_the_batch_around_it_is_lost() {
    let mut world = calm_world();
    assert_eq!(world.submit([0]), [Ok(())]);
    world.disk.state().next_failure_lands = Some(false);
    let [repeated, new] = world.submit([0, 1]);
    assert_eq!(repeated, Ok(()));
    assert!(new.unwrap_err().ends_with("the disk has failed"));
}
