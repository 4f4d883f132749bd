//! The state of a replica's admission control, which only its metrics page has.

use goodput::metric::{ADMISSION_LIMIT, ADMISSION_QUEUED_REQUESTS, ADMISSION_REFUSING};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Admission {
    pub limit: Option<u64>,
    pub queued: u64,
    pub is_refusing: bool,
}

impl Admission {
    /// `None` if the page has no admission control. The monitor's prefix may be any.
    pub fn read(page: &str) -> Option<Self> {
        let values = |name: &'static str| {
            let samples = page.lines().filter(|line| !line.starts_with('#'));
            let named = samples.filter(move |line| {
                (line.split(['{', ' ']).next()).is_some_and(|it| it.ends_with(name))
            });
            named.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
        };
        let limit = values(ADMISSION_LIMIT).next()?;
        Some(Self {
            limit: limit.is_finite().then_some(limit as u64),
            queued: values(ADMISSION_QUEUED_REQUESTS).sum::<f64>() as u64,
            is_refusing: values(ADMISSION_REFUSING).any(|value| value > 0.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_gives_the_state_whatever_its_prefix_and_labels() {
        let page = "# HELP shop_admission_limit It may be 7\n\
            shop_admission_limit{} 32\n\
            shop_admission_queued_requests{class=\"a b\"} 2\n\
            shop_admission_queued_requests{class=\"c\"} 1\n\
            shop_admission_refusing 1\n";
        let found = Admission::read(page).unwrap();
        assert_eq!(
            (found.limit, found.queued, found.is_refusing),
            (Some(32), 3, true)
        );
        let unlimited = Admission::read("llm_admission_limit NaN\n");
        assert_eq!(unlimited, Some(Admission::default()));
        assert_eq!(
            Admission::read("llm_open{model=\"admission_limit\"} 1\n"),
            None
        );
    }
}
