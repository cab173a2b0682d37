//! Lines and tables for a terminal. Text is made inert here, so no command can forget to.

use anstyle::{AnsiColor, Style};
use headroom_cluster::inquiry::RoundedSize;

use crate::terminal::printable;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const WARY: Style = AnsiColor::Yellow.on_default();

/// Styled text that knows its width.
#[derive(Default, Clone)]
pub struct Text {
    styled: String,
    width: usize,
}

impl Text {
    pub fn new(style: Style, text: impl AsRef<str>) -> Self {
        Self::default().and(style, text)
    }

    pub fn plain(text: impl AsRef<str>) -> Self {
        Self::new(PLAIN, text)
    }

    /// Zeroes recede, so that the figures that matter stand out.
    pub fn size(bytes: i64) -> Self {
        Self::new(if bytes == 0 { DIM } else { PLAIN }, RoundedSize::Down(bytes).to_string())
    }

    pub fn and(mut self, style: Style, text: impl AsRef<str>) -> Self {
        let text = printable(text.as_ref());
        if !text.is_empty() {
            self.width += text.chars().count();
            self.styled += &format!("{style}{text}{style:#}");
        }
        self
    }
}

pub struct Column {
    heading: &'static str,
    cells: Vec<Text>,
    is_figure: bool,
    is_wide_only: bool,
}

impl Column {
    pub fn of_text<T>(heading: &'static str, rows: &[T], cell: impl Fn(&T) -> Text) -> Self {
        Self { heading, cells: rows.iter().map(cell).collect(), is_figure: false, is_wide_only: false }
    }

    pub fn of_figures<T>(heading: &'static str, rows: &[T], cell: impl Fn(&T) -> Text) -> Self {
        Self { is_figure: true, ..Self::of_text(heading, rows, cell) }
    }

    /// Leaves the column out unless `wanted`.
    pub fn only_if(mut self, wanted: bool) -> Self {
        if !wanted {
            self.cells.clear();
        }
        self
    }

    /// Leaves the column to `-o wide`.
    pub fn wide_only(self) -> Self {
        Self { is_wide_only: true, ..self }
    }

    /// Leaves the column to `-o wide`, unless it `matters`.
    pub fn wide_unless(self, matters: bool) -> Self {
        if matters { self } else { self.wide_only() }
    }
}

#[derive(Default)]
pub struct Page {
    styled: String,
    is_wide: bool,
}

impl Page {
    /// A page for `-o wide`.
    pub fn wide() -> Self {
        Self { is_wide: true, ..Self::default() }
    }

    pub fn is_wide(&self) -> bool {
        self.is_wide
    }

    pub fn line(&mut self, text: Text) {
        self.styled += &text.styled;
        self.styled.push('\n');
    }

    /// Starts a paragraph.
    pub fn gap(&mut self) {
        if !self.styled.is_empty() && !self.styled.ends_with("\n\n") {
            self.styled.push('\n');
        }
    }

    /// Columns in which every cell is empty are left out.
    pub fn table(&mut self, indent: &str, columns: impl IntoIterator<Item = Column>) {
        let mut lines: Vec<String> = Vec::new();
        for Column { heading, mut cells, is_figure, is_wide_only } in columns {
            if (is_wide_only && !self.is_wide) || cells.iter().all(|cell| cell.width == 0) {
                continue;
            }
            cells.insert(0, Text::new(DIM, heading));
            let width = cells.iter().map(|cell| cell.width).max().unwrap_or(0);
            lines.resize(cells.len(), indent.into());
            for (line, cell) in lines.iter_mut().zip(&cells) {
                let padding = " ".repeat(width - cell.width);
                line.extend(if is_figure {
                    [&padding, &cell.styled, "  "]
                } else {
                    [&cell.styled, &padding, "  "]
                });
            }
        }
        self.styled.extend(lines.iter().flat_map(|line| [line.trim_end(), "\n"]));
    }

    pub fn notes(&mut self, notes: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut notes = notes.into_iter().peekable();
        if notes.peek().is_some() {
            self.gap();
        }
        notes.for_each(|note| self.line(Text::new(WARY, "Note: ").and(PLAIN, note)));
    }

    /// The text, with the escape codes of its styles.
    pub fn styled(&self) -> &str {
        &self.styled
    }
}

/// The first few names, and how many more of `count` there are.
pub fn some_of<'a>(names: impl Iterator<Item = &'a str>, count: usize) -> String {
    let names: Vec<&str> = names.collect();
    match count.saturating_sub(names.len()) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}
