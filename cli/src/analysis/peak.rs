//! A load to plan for.

#[derive(Clone, Copy, Debug)]
pub enum Peak {
    /// Requests a second.
    Rate(f64),
    /// A multiple of the traffic that was seen.
    Times(f64),
}

/// How many replicas serve `peak_rps`, if `replicas` of them have a capacity of `capacity_rps`.
pub fn replicas_for(peak_rps: f64, capacity_rps: f64, replicas: u32) -> u64 {
    let needed = peak_rps * f64::from(replicas) / capacity_rps;
    (needed - 1e-9).ceil().max(1.0) as u64
}
