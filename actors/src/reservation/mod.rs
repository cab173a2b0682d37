//! The `ReservationActor`: the one owner of the [`Core`](crate::core::Core), and a thin shell around it.

pub(crate) mod actor;
pub(crate) mod mailbox;
pub(crate) mod messages;
