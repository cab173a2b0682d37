pub const STUCK_FILE: &str = "";
