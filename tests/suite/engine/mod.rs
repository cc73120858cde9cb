//! The engine in this process, over a store that can be made to fail and a clock that can be moved.
