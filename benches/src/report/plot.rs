//! Median latency against nodes, on logarithmic axes, as SVG.

use std::ops::Range;

use super::findings::Point;
use crate::workload::timing::Call;

const X_PIXELS: Range<f64> = 96.0..690.0;
const Y_PIXELS: Range<f64> = 350.0..70.0;

/// Each with its colour and whether it is dashed. The colours differ for colour-blind readers too.
const SERIES: [(Call, &str, bool); 4] = [
    (Call::Filter, "#0072b2", false),
    (Call::FilterFloor, "#0072b2", true),
    (Call::Prioritize, "#d55e00", false),
    (Call::PrioritizeFloor, "#d55e00", true),
];

struct Axis {
    decades: Range<f64>,
    pixels: Range<f64>,
}

impl Axis {
    fn spanning(values: impl Iterator<Item = f64> + Clone, pixels: Range<f64>) -> Self {
        let decades = values.map(f64::log10);
        let (least, most) = (decades.clone().fold(f64::MAX, f64::min), decades.fold(f64::MIN, f64::max));
        Self { decades: least - 0.15..most + 0.15, pixels }
    }

    fn place(&self, value: f64) -> f64 {
        let share = (value.log10() - self.decades.start) / (self.decades.end - self.decades.start);
        (self.pixels.start + share * (self.pixels.end - self.pixels.start)).round()
    }
}

/// `curve` is sorted by nodes.
pub fn svg(curve: &[Point]) -> String {
    let medians = curve.iter().flat_map(|point| point.latencies.values().map(|it| it.p50_seconds));
    let x = Axis::spanning(curve.iter().map(|point| point.nodes as f64), X_PIXELS);
    let y = Axis::spanning(medians, Y_PIXELS);
    let title = "Median latency against nodes offered";
    let mut parts = vec![
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="720" height="410" viewBox="0 0 720 410" role="img" font-family="sans-serif" font-size="13" fill="#222">"##.into(),
        format!("<title>{title}</title>"),
        r##"<rect width="720" height="410" fill="#fff"/>"##.into(),
        format!(r#"<text x="{}" y="26" font-size="16" font-weight="bold">{title}</text>"#, X_PIXELS.start),
        r#"<text x="393" y="396" text-anchor="middle">nodes (log scale)</text>"#.into(),
        r#"<text transform="translate(22 210) rotate(-90)" text-anchor="middle">p50 (log scale)</text>"#.into(),
    ];
    parts.extend(grid(curve, &x, &y));
    for (index, (call, colour, is_dashed)) in SERIES.into_iter().enumerate() {
        let dashes = if is_dashed { r#" stroke-dasharray="5 4""# } else { "" };
        let stroke = format!(r#"fill="none" stroke="{colour}" stroke-width="2"{dashes}"#);
        let place = |point: &Point| {
            Some((x.place(point.nodes as f64), y.place(point.latencies.get(&call)?.p50_seconds)))
        };
        let points: Vec<_> = curve.iter().filter_map(place).collect();
        let path: Vec<_> = points.iter().map(|(x, y)| format!("{x},{y}")).collect();
        parts.push(format!(r#"<polyline points="{}" {stroke}/>"#, path.join(" ")));
        let fill = if is_dashed { "#fff" } else { colour };
        let marker = |(x, y): &(f64, f64)| {
            format!(r#"<circle cx="{x}" cy="{y}" r="3.5" fill="{fill}" stroke="{colour}"/>"#)
        };
        parts.extend(points.iter().map(marker));
        let left = X_PIXELS.start + 140.0 * index as f64;
        parts.push(format!(
            r#"<path d="M{left} 48h23" {stroke}/><text x="{}" y="52">{}</text>"#,
            left + 30.0,
            call.name()
        ));
    }
    parts.join("\n") + "\n</svg>\n"
}

fn grid(curve: &[Point], x: &Axis, y: &Axis) -> Vec<String> {
    let (Range { start: left, end: right }, Range { start: bottom, end: top }) = (X_PIXELS, Y_PIXELS);
    let column = |Point { nodes, .. }: &Point| {
        let (x, below) = (x.place(*nodes as f64), bottom + 20.0);
        format!(
            r##"<path d="M{x} {top}V{bottom}" stroke="#ddd"/><text x="{x}" y="{below}" text-anchor="middle">{nodes}</text>"##
        )
    };
    let row = |micros: u64| {
        let label = if micros < 1000 { format!("{micros} µs") } else { format!("{} ms", micros / 1000) };
        let (y, beside) = (y.place(micros as f64 / 1e6), left - 8.0);
        format!(
            r##"<path d="M{left} {y}H{right}" stroke="#ddd"/><text x="{beside}" y="{y}" dy="4" text-anchor="end">{label}</text>"##
        )
    };
    let ticks = (0..8).flat_map(|decade| [1, 2, 5].map(|step| step * 10_u64.pow(decade)));
    let ticks = ticks.filter(|&micros| y.decades.contains(&(micros as f64 / 1e6).log10()));
    curve.iter().map(column).chain(ticks.map(row)).collect()
}
