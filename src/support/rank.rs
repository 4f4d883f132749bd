/// Where the percentile at `share` is among `count` sorted values, from 0.
///
/// This is the nearest rank, by which `goodput` takes every percentile of exact values.
pub fn nearest_rank(count: usize, share: f64) -> usize {
    // 0.07 × 100 is a little over 7 in binary, and must not round up to 8.
    let rank = (share * count as f64 * (1.0 - 1e-12)).ceil() as usize;
    rank.min(count).saturating_sub(1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_whole_number_arithmetic() {
        for (count, percent) in (1..400).flat_map(|count| (1..=100).map(move |p| (count, p))) {
            let exact = usize::div_ceil(count * percent, 100) - 1;
            assert_eq!(super::nearest_rank(count, percent as f64 / 100.0), exact);
        }
    }
}
