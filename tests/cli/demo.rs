//! `headroom demo`.

use crate::program::headroom;

#[test]
fn the_demo_places_what_fits_and_refuses_the_rest() {
    let run = headroom("demo --once", &[], "");
    assert_eq!(run.code, 0, "{run:?}");
    run.shows("shop/archive-0 300Gi goes to db-1, where its volume already is")
        .shows("shop/warehouse-0 400Gi stays Pending");
}
