//! On cgroup v2, a BPF program decides which devices a process may open.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;

use nix::errno::Errno;

use crate::protocol::Device;

// From linux/bpf.h.
const PROG_LOAD: libc::c_int = 5;
const PROG_ATTACH: libc::c_int = 8;
const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const ATTACH_CGROUP_DEVICE: u32 = 6;
/// The filters of the cgroups above go on applying, and those below cannot overrule this one.
const ALLOW_MULTI: u32 = 2;
const CHARACTER_DEVICE: i32 = 2;

const LOAD_WORD: u8 = 0x61;
const AND: u8 = 0x57;
const SET: u8 = 0xb7;
const SKIP_UNLESS_EQUAL: u8 = 0x55;
const EXIT: u8 = 0x95;

/// The registers. The question is a `bpf_cgroup_dev_ctx`.
const ANSWER: u8 = 0;
const QUESTION: u8 = 1;
const KIND: u8 = 2;
const MAJOR: u8 = 3;
const MINOR: u8 = 4;

#[repr(C)]
struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    value: i32,
}

fn instruction(code: u8, target: u8, source: u8, offset: i16, value: i32) -> Instruction {
    let (low, high) =
        if cfg!(target_endian = "little") { (target, source) } else { (source, target) };
    Instruction { code, registers: high << 4 | low, offset, value }
}

fn program(denied: &[Device]) -> Vec<Instruction> {
    let load = |target, offset| instruction(LOAD_WORD, target, QUESTION, offset, 0);
    let with = |code, target, value| instruction(code, target, 0, 0, value);
    let skip_unless =
        |target, value, count| instruction(SKIP_UNLESS_EQUAL, target, 0, count, value);
    let mut program = vec![load(KIND, 0), with(AND, KIND, 0xffff), load(MAJOR, 4), load(MINOR, 8)];
    for device in denied {
        program.extend([
            skip_unless(KIND, CHARACTER_DEVICE, 4),
            skip_unless(MAJOR, device.major.cast_signed(), 3),
            skip_unless(MINOR, device.minor.cast_signed(), 2),
            with(SET, ANSWER, 0),
            with(EXIT, 0, 0),
        ]);
    }
    program.extend([with(SET, ANSWER, 1), with(EXIT, 0, 0)]);
    program
}

/// The start of `bpf_attr` for `PROG_LOAD`. The kernel takes the rest for zeros.
#[repr(C)]
struct Load {
    kind: u32,
    length: u32,
    instructions: u64,
    license: u64,
}

/// The start of `bpf_attr` for `PROG_ATTACH`.
#[repr(C)]
struct Attach {
    cgroup: RawFd,
    program: RawFd,
    kind: u32,
    flags: u32,
}

/// # Safety
/// `request` must have the layout that `command` takes, and the addresses in it must be valid.
unsafe fn bpf<T>(command: libc::c_int, request: &T) -> io::Result<libc::c_long> {
    // SAFETY: the caller's promise. The kernel reads no more than the size given.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, request, size_of::<T>()) };
    Errno::result(result).map_err(|error| io::Error::other(format!("bpf: {}", error.desc())))
}

/// The filter lasts as long as the cgroup.
pub fn attach(cgroup: &Path, denied: &[Device]) -> io::Result<()> {
    let instructions = program(denied);
    let load = Load {
        kind: PROG_TYPE_CGROUP_DEVICE,
        length: instructions.len().try_into().map_err(io::Error::other)?,
        instructions: instructions.as_ptr() as u64,
        license: c"".as_ptr() as u64,
    };
    // SAFETY: both addresses outlive the call, which gives a descriptor that nothing else owns.
    let program = unsafe { OwnedFd::from_raw_fd(bpf(PROG_LOAD, &load)? as RawFd) };
    let folder = File::open(cgroup)?;
    let (cgroup, program) = (folder.as_raw_fd(), program.as_raw_fd());
    let attach = Attach { cgroup, program, kind: ATTACH_CGROUP_DEVICE, flags: ALLOW_MULTI };
    // SAFETY: it holds no address.
    unsafe { bpf(PROG_ATTACH, &attach) }.map(drop)
}
