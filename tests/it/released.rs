//! What 3c99556 released, which every later version has to honour. Anything may be added to the
//! product; nothing here may be taken away or changed.

mod cache;
mod commands;
mod json;
mod library;
mod listing;
mod settings;
