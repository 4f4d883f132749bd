//! A count or a time in four bytes.

use std::num::NonZeroU32;

/// Exact below 2³¹, which as microseconds is 35 minutes, and to seven digits above. It sorts as
/// the number does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Packed(NonZeroU32);

const EXACT_BITS: u32 = 31;
const MANTISSA_BITS: u32 = 25;
const MANTISSA: u64 = (1 << MANTISSA_BITS) - 1;

impl From<u64> for Packed {
    fn from(value: u64) -> Self {
        let code = match value.checked_ilog2() {
            Some(top @ EXACT_BITS..) => {
                let mantissa = (value >> (top - MANTISSA_BITS)) & MANTISSA;
                (1 << EXACT_BITS) + ((top - EXACT_BITS) << MANTISSA_BITS) + mantissa as u32
            }
            _ => value as u32,
        };
        Self(NonZeroU32::MIN.saturating_add(code))
    }
}

impl From<Packed> for u64 {
    fn from(packed: Packed) -> Self {
        let code = Self::from(packed.0.get() - 1);
        match code.checked_sub(1 << EXACT_BITS) {
            Some(float) => {
                let shift = (float >> MANTISSA_BITS) + Self::from(EXACT_BITS - MANTISSA_BITS);
                ((1 << MANTISSA_BITS) | (float & MANTISSA)) << shift
            }
            None => code,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_their_order_and_at_least_seven_digits() {
        let values = [0, 1, (1 << 31) - 1, 1 << 31, 86_400_000_001, u64::MAX];
        assert!(values.map(Packed::from).is_sorted_by(|a, b| a < b));
        for value in values {
            let lost = value - u64::from(Packed::from(value));
            assert!(lost <= value >> 25 && (lost == 0 || value > 1 << 31));
        }
    }
}
