//! Opening the status page in the user's browser.

use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// Does nothing unless a person with a screen is watching. A failure is silent: the URL has been printed.
pub fn open(url: &str) {
    let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let Some(opener) = opener(std::io::stdout().is_terminal(), cfg!(target_os = "macos"), is_set) else {
        return;
    };
    let mut command = Command::new(opener);
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, the browser outlives the Ctrl-C that stops the demo.
    if let Ok(mut child) = command.process_group(0).spawn() {
        std::thread::spawn(move || child.wait());
    }
}

fn opener(is_terminal: bool, is_macos: bool, is_set: impl Fn(&str) -> bool) -> Option<&'static str> {
    let (program, has_display) = if is_macos {
        ("open", !is_set("SSH_CONNECTION"))
    } else {
        ("xdg-open", is_set("DISPLAY") || is_set("WAYLAND_DISPLAY"))
    };
    (is_terminal && has_display).then_some(program)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_browser_is_opened_only_from_a_terminal_with_a_display() {
        for (is_terminal, is_macos, variable, expected) in [
            (true, false, "DISPLAY", Some("xdg-open")),
            (true, false, "WAYLAND_DISPLAY", Some("xdg-open")),
            (true, false, "", None),
            (false, false, "DISPLAY", None),
            (true, true, "", Some("open")),
            (true, true, "SSH_CONNECTION", None),
        ] {
            assert_eq!(opener(is_terminal, is_macos, |name| name == variable), expected, "{variable}");
        }
    }
}
