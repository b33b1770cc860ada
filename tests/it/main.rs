//! Tests of the `twinfs` command, most of them through a real mount. They share one binary, since
//! each costs a link.

mod cases;
mod commands;
mod corpus;
mod faults;
mod folders;
mod laziness;
mod live;
mod model;
mod observe;
mod real;
mod refusals;
mod released;
mod signals;
mod sizes;
mod soak;
mod spellings;
mod support;
mod users;
