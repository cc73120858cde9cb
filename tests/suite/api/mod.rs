//! The HTTP API as a black box. Nothing here knows which back end answers.
