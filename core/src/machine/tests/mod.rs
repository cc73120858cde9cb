//! The machine by itself, in a simulated world.

mod examples;
mod properties;
mod sim;
