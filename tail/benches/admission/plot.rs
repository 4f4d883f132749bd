//! Goodput against load, as SVG.

const LEFT: f64 = 56.0;
const RIGHT: f64 = 540.0;
const TOP: f64 = 44.0;
const BOTTOM: f64 = 310.0;
const MOST_LOAD: f64 = 4.0;
const MOST_GOODPUT: f64 = 16.0;

pub struct Curve {
    pub name: &'static str,
    pub colour: &'static str,
    pub dashes: &'static str,
    /// Load as a multiple of capacity, and good requests a second.
    pub points: Vec<(f64, f64)>,
}

fn x(load: f64) -> f64 {
    LEFT + (RIGHT - LEFT) * load / MOST_LOAD
}

fn y(goodput: f64) -> f64 {
    BOTTOM - (BOTTOM - TOP) * goodput / MOST_GOODPUT
}

pub fn svg(title: &str, curves: &[Curve]) -> String {
    let mut parts = vec![
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 360" font-family="sans-serif" font-size="13" fill="#222">"##.to_owned(),
        r##"<rect width="720" height="360" fill="#fff"/>"##.to_owned(),
        format!(r#"<text x="{LEFT}" y="24" font-size="15">{title}</text>"#),
        format!(r#"<text x="{:.0}" y="350" text-anchor="middle">Load, as a multiple of capacity</text>"#, x(2.0)),
    ];
    for goodput in [0.0, 4.0, 8.0, 12.0, 16.0] {
        let y = y(goodput);
        parts.push(format!(
            r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#ddd"/>"##
        ));
        parts.push(format!(
            r#"<text x="48" y="{y:.1}" dy="4" text-anchor="end">{goodput}</text>"#
        ));
    }
    for load in [0.0, 1.0, 2.0, 3.0, 4.0] {
        let x = x(load);
        parts.push(format!(
            r#"<text x="{x:.1}" y="330" text-anchor="middle">{load}</text>"#
        ));
    }
    for (row, curve) in curves.iter().enumerate() {
        let Curve {
            name,
            colour,
            dashes,
            points,
        } = curve;
        let style = format!(
            r#"fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}""#
        );
        let points = points
            .iter()
            .map(|&(load, goodput)| format!("{:.1},{:.1}", x(load), y(goodput)));
        let (points, key) = (
            points.collect::<Vec<_>>().join(" "),
            TOP + 22.0 * (row + 1) as f64,
        );
        parts.push(format!(r#"<polyline points="{points}" {style}/>"#));
        parts.push(format!(r#"<path d="M556 {key}h28" {style}/>"#));
        parts.push(format!(r#"<text x="592" y="{key}" dy="4">{name}</text>"#));
    }
    parts.join("\n") + "\n</svg>\n"
}
