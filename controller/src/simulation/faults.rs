//! What breaks, and when.

use std::time::Duration;

use super::dice::Dice;
use super::sights::Sight;
use super::world::{STORM_SECONDS, World};

/// Chances in percent, for each message, action or hook. A seed leaves some kinds out, so that the
/// others get further.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    pub drops: u32,
    pub delays: u32,
    pub repeats: u32,
    /// Of an agent, between its ledger's decision and the deed.
    pub sudden_deaths: u32,
    pub failing_hooks: u32,
    /// Of the commit that takes a request in, where a fault matters most to its caller.
    pub spoilt_requests: u32,
    /// Of a failed commit, that the store cannot be reopened at once.
    pub lasting_failures: u32,
}

impl Weather {
    pub fn choose(dice: &mut Dice) -> Self {
        Self {
            drops: dice.one_of([0, 2, 6]),
            delays: dice.one_of([0, 3, 10]),
            repeats: dice.one_of([0, 5, 15]),
            sudden_deaths: dice.one_of([0, 0, 4]),
            failing_hooks: dice.one_of([0, 8]),
            spoilt_requests: dice.one_of([0, 0, 10]),
            lasting_failures: 50,
        }
    }
}

const FAULTS: [fn(&mut World); 8] = [
    |world| world.crash_controller(Sight::CrashBetweenCommits),
    World::doom_controller,
    World::spoil_commit,
    World::fill_disk,
    |world| {
        let node = world.any_node();
        world.crash_agent(node, Sight::AgentCrash);
    },
    World::kill_a_supervisor,
    World::reboot,
    World::cut_off,
];

impl World {
    pub fn befalls(&mut self, chance: u32) -> bool {
        chance > 0 && self.dice.percent(chance)
    }

    pub fn plan_faults(&mut self) {
        self.note("site", format!("{:?}", self.weather));
        for fault in FAULTS {
            (0..self.dice.one_of([0, 0, 1, 3])).for_each(|_| self.sometime(fault));
        }
        self.after(Duration::from_secs(STORM_SECONDS), |world| {
            world.note("site", "the faults stop");
            world.weather = Weather::default();
            world.disk.state().next_failure_lands = None;
            world.controller.iter_mut().for_each(|it| it.dies_after_commit = false);
        });
    }

    fn any_node(&mut self) -> usize {
        self.dice.any(0..self.nodes.len()).unwrap()
    }

    pub fn spoil_request(&mut self) {
        if self.dice.percent(50) { self.doom_controller() } else { self.spoil_commit() }
    }

    /// It dies in its next commit, or just after.
    fn doom_controller(&mut self) {
        let Some(controller) = &mut self.controller else { return };
        if self.dice.percent(33) {
            controller.dies_after_commit = true;
        } else {
            controller.dies_in_commit = true;
            self.spoil_commit();
        }
    }

    fn spoil_commit(&mut self) {
        self.disk.state().next_failure_lands = Some(self.dice.percent(50));
    }

    /// The controller has outlived a failed commit. The disk may stay bad for a while.
    pub fn suffer_failed_commit(&mut self, how: Sight) {
        self.saw(how);
        self.note("disk", format_args!("FAULT: {how:?}"));
        if self.befalls(self.weather.lasting_failures) {
            self.disk.state().cannot_reopen = true;
            let time = self.dice.seconds(0..=5);
            self.after(time, |world| world.disk.state().cannot_reopen = false);
        }
    }

    fn fill_disk(&mut self) {
        self.saw(Sight::FullDisk);
        self.note("disk", "FAULT: is full");
        self.disk.state().is_full = true;
        let time = self.dice.seconds(0..=8);
        self.after(time, |world| world.disk.state().is_full = false);
    }

    fn kill_a_supervisor(&mut self) {
        let node = self.any_node();
        if let Some(&attempt) = self.dice.any(self.nodes[node].processes.keys()) {
            self.kill_supervisor(node, attempt);
        }
    }

    /// Nothing in an attempt's folder is synced, so each may be lost whole, or its outcome alone.
    fn reboot(&mut self) {
        let (index, time) = (self.any_node(), self.dice.seconds(2..=45));
        self.saw(Sight::Reboot);
        self.note_on(index, format_args!("FAULT: loses power for {time:?}"));
        let node = &mut self.nodes[index];
        (node.agent, node.boot, node.off_until) = (None, node.boot + 1, self.now.plus(time));
        node.processes.clear();
        node.spool.retain(|_, record| {
            record.outcome.take_if(|_| self.dice.percent(20));
            self.dice.percent(80)
        });
        self.break_links_of(index);
        self.after(time, move |world| world.start_agent(index));
    }

    fn cut_off(&mut self) {
        let (node, time) = (self.any_node(), self.dice.seconds(1..=70));
        self.saw(Sight::Partition);
        self.note_on(node, format_args!("FAULT: is cut off for {time:?}"));
        self.nodes[node].cut_off_until = self.now.plus(time);
        self.break_links_of(node);
    }
}
