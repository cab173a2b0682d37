//! Headroom's node agent, which turns storage resources into LVM.
