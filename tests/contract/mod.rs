//! What every back end's Store must do, written once.
//!
//! Include this file as `mod contract`, and call `contract::store_contract!(open)` where that name is in
//! scope. `open` is an async function that gives an `Arc<dyn Store>` and a value to keep until the test ends.
//! The store may be shared, so every test uses names of its own.

pub mod batches;
pub mod kit;
pub mod listings;
pub mod streams;

macro_rules! store_contract {
    ($open:path) => {
        contract::store_contract!($open, streams:
            a_taken_position_is_contended
            one_of_many_racers_wins
            a_missing_stream_is_empty
            a_seed_outlasts_later_commits
            a_later_commit_can_replace_the_seed
            pages_cover_a_stream_once
            the_last_commit_is_read_alone
            names_that_begin_alike_are_separate_streams
            large_commits_come_back_whole
        );
        contract::store_contract!($open, batches:
            a_check_fails_once_its_stream_has_grown
            a_check_of_length_zero_means_absent
            a_check_guards_a_batch_without_appends
            racers_that_check_each_other_never_both_win
            a_refused_batch_adds_nothing
            a_refused_batch_removes_nothing
            a_wide_batch_is_written_whole
            blobs_are_put_replaced_and_deleted
        );
        contract::store_contract!($open, listings:
            rows_page_in_byte_order_both_ways
            a_cursor_need_not_be_a_key
            rows_are_replaced_and_removed
            names_that_begin_alike_are_separate_indexes
            markers_page_by_time_then_stream
            a_stream_has_one_marker_until_it_is_removed
        );
    };
    ($open:path, $topic:ident: $($test:ident)+) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $test() {
            let (store, _kept) = $open().await;
            contract::$topic::$test(contract::kit::Kit::new(store)).await;
        }
    )+};
}
pub(crate) use store_contract;
