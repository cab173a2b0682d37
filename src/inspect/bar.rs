//! A pool's space as a bar of characters, and its legend.

use anstyle::{AnsiColor, Style};

use super::page::{BAD, DIM, PLAIN, Text, WARY};
use super::terms::Terms;

const WIDTH: i128 = 20;

/// The parts differ in shape too, for terminals without colour.
struct Part {
    name: &'static str,
    shape: &'static str,
    style: Style,
}

const VOLUMES: Part = Part { name: "volumes", shape: "█", style: AnsiColor::Blue.on_default() };
const THIN_POOLS: Part = Part { name: "thin pools", shape: "▄", style: AnsiColor::Blue.on_default() };
const OTHER: Part =
    Part { name: "unaccounted or spare", shape: "▓", style: AnsiColor::Magenta.on_default() };
const HELD: Part = Part { name: "held", shape: "▒", style: WARY };
const DOUBT: Part = Part { name: "doubt", shape: "?", style: AnsiColor::Cyan.on_default() };
const AVAILABLE: Part = Part { name: "available", shape: "·", style: DIM };

/// The bar, and the percentage that is taken. Doubt may be free, so it does not count as taken.
pub fn draw(pool: &Terms) -> Text {
    if pool.total <= 0 {
        return Text::default();
    }
    let total = i128::from(pool.total);
    let unavailable = total - i128::from(pool.available);
    let taken = (unavailable - i128::from(pool.doubt)).clamp(0, total);
    let volumes = i128::from(pool.volumes).clamp(0, taken);
    let thin_pools = (volumes + i128::from(pool.thin_pools)).clamp(volumes, taken);
    let ends = [
        (VOLUMES, volumes),
        (THIN_POOLS, thin_pools),
        (OTHER, (taken - i128::from(pool.held)).clamp(thin_pools, taken)),
        (HELD, taken),
        (DOUBT, unavailable.clamp(taken, total)),
        (AVAILABLE, total),
    ];
    let (mut bar, mut drawn) = (Text::default(), 0);
    for (Part { shape, style, .. }, end) in ends {
        let cells = (end * WIDTH + total / 2) / total - drawn;
        (bar, drawn) = (bar.and(style, shape.repeat(cells as usize)), drawn + cells);
    }
    let percent = taken * 100 / total;
    bar.and(if percent >= 90 { BAD } else { PLAIN }, format!("{percent:>4}%"))
}

/// Names thin pools and doubt only if the `totals` have some.
pub fn legend(totals: &Terms) -> Text {
    let (thin_pools, doubt) =
        ((totals.thin_pools > 0).then_some(THIN_POOLS), (totals.doubt > 0).then_some(DOUBT));
    let parts = [Some(VOLUMES), thin_pools, Some(OTHER), Some(HELD), doubt, Some(AVAILABLE)];
    parts.into_iter().flatten().enumerate().fold(
        Text::default(),
        |legend, (index, Part { name, shape, style })| {
            legend
                .and(PLAIN, if index == 0 { "" } else { "  " })
                .and(style, shape)
                .and(DIM, format!(" {name}"))
        },
    )
}
