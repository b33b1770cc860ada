//! Tests of the `twinfs` command, most of them through a real mount. They share one binary, since
//! each costs a link.

mod abandoned;
mod appends;
mod bombs;
mod callers;
mod cases;
mod commands;
mod convert;
mod corpus;
mod decoded;
mod faults;
mod folders;
mod globs;
mod identity;
mod layers;
mod laziness;
mod live;
mod logs;
mod loops;
mod memory;
mod model;
mod names;
mod observe;
mod real;
mod refusals;
mod released;
mod siblings;
mod signals;
mod sizes;
mod slow;
mod soak;
mod source_fs;
mod spellings;
mod support;
mod tables;
mod users;
