//! What drivers have said of the volumes that they failed to make.

use crate::lenient::Text;
use crate::shape::object_fields;

object_fields! {
    pub(super) struct EventObject {
        about = "involvedObject": Subject,
        reason = "reason": Text,
        message = "message": Text,
        last_seen = "lastTimestamp": Text,
    }
    pub(super) struct Subject { namespace = "namespace": Text, name = "name": Text, uid = "uid": Text }
}
