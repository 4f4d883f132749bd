//! Makes the planned runs against a subject.

use std::fs::File;
use std::time::Duration;

use anyhow::Context;

use super::capacity::seconds_needed;
use super::findings::{Measured, Warning};
use super::log_file::{file_of_run, protect};
use super::plan::{self, Axis, Plan};
use super::point::Point;
use super::recorder::Judging;
use super::search::Search;
use super::{LoadTestArgs, LogFile, Recorder, RunNotes, Subject, Traffic};
use crate::analysis::{
    COMMAND, CUT_SHORT, Facts, INTERRUPTED, Prices, Queue, Report, Row, Ruling, Run, UNANSWERED,
};
use crate::render::format::{count, exact_percent, millis, percent};

/// Near saturation one hour differs much from the next. So a load that has held for one must also
/// come within [`TOLERANCE`] of every target in this many more, with other seeds.
const FURTHER_HOURS: u64 = 2;
const TOLERANCE: f64 = 0.01;

/// A prompt of so many tokens is read in about the time of one step, so a cache saves little.
const SHORT_PROMPT: u64 = 100;

const PROMPTS_REPEATED: &str = "The file's prompts ran out and were sent again. A server with a \
    prefix cache answers those faster than new ones.";

pub struct Runs<'a, S> {
    args: &'a LoadTestArgs,
    traffic: &'a Traffic,
    judging: &'a Judging,
    prices: Prices,
    subject: S,
    /// Whether each run is an hour long, unless it is certain to miss its target before that.
    is_long: bool,
    /// How long a search has found that its runs must be.
    duration: Option<Duration>,
    /// Keeps a named pipe open between runs, or its reader would leave after the first.
    pipe: Option<File>,
    /// The search and the runs that are in doubt, until a run has replaced them. They stand if none does.
    set_aside: Option<(Search, Vec<Measured>)>,
    pub measured: Vec<Measured>,
    pub warnings: Vec<Warning>,
    pub interrupted: bool,
}

impl<'a, S: Subject> Runs<'a, S> {
    pub fn new(
        args: &'a LoadTestArgs,
        traffic: &'a Traffic,
        judging: &'a Judging,
        prices: Prices,
        subject: S,
    ) -> Self {
        Self {
            args,
            traffic,
            judging,
            prices,
            subject,
            is_long: false,
            duration: None,
            pipe: None,
            set_aside: None,
            measured: Vec::new(),
            warnings: Vec::new(),
            interrupted: false,
        }
    }

    pub fn follow(&mut self, plan: &mut Plan) -> anyhow::Result<()> {
        match plan {
            Plan::Single => drop(self.measure(None)?),
            Plan::Sweep(sweep) => {
                for &value in &sweep.values {
                    if self.measure(Some((sweep.axis, value)))?.is_none() {
                        break;
                    }
                }
            }
            Plan::Capacity(axis, search) => {
                let searched = self.search(*axis, search);
                if let Some((before, runs)) = self.set_aside.take() {
                    *search = before;
                    self.measured.extend(runs);
                }
                searched?;
            }
        }
        Ok(())
    }

    fn search(&mut self, axis: Axis, search: &mut Search) -> anyhow::Result<()> {
        self.is_long = plan::is_long_run(self.traffic, S::IS_VIRTUAL);
        loop {
            while let Some(value) = search.propose() {
                let Some(holds) = self.measure(Some((axis, value)))? else {
                    return Ok(());
                };
                search.learn(value, holds);
                self.set_aside = None;
            }
            if self.repeat_if_doubtful(axis, search) || self.lengthen_if_too_short(axis, search) {
                continue;
            }
            let Some(held) = search.held().filter(|_| self.is_long) else {
                return Ok(());
            };
            let Some(why) = self.shortfall_in_further_hours(axis, held)? else {
                return Ok(());
            };
            search.learn(held, false);
            let mut points = self.measured.iter_mut().flat_map(|run| &mut run.point);
            if let Some(point) = points.find(|point| point.value == held) {
                (point.holds, point.result) = (false, Some(Ruling::Fail));
                (point.shortfall, point.doubt) = (Some(why), None);
            }
        }
    }

    /// A real server may have been cold, or disturbed. Says whether a run is to be made again.
    fn repeat_if_doubtful(&mut self, axis: Axis, search: &mut Search) -> bool {
        let before = search.clone();
        let Some(load) = (!S::IS_VIRTUAL)
            .then(|| search.doubt_what_broke())
            .flatten()
        else {
            return false;
        };
        eprintln!("Every load under {axis} {load} held. Trying it again.");
        let is_other = |point: &Point| point.value != load;
        self.keep_only(before, |run| run.point.as_ref().is_none_or(is_other));
        true
    }

    /// Short runs find the neighbourhood of the capacity quickly. Unless the user has set the length,
    /// the search then goes on from there with runs that are long enough. Says whether it does.
    fn lengthen_if_too_short(&mut self, axis: Axis, search: &mut Search) -> bool {
        if self.traffic.has_length() || !self.traffic.is_steady() {
            return false;
        }
        let points = self.measured.iter().flat_map(|run| &run.point);
        let mut points = points.filter(|point| !point.may_be_cached);
        let Some(held) = points.find(|point| Some(point.value) == search.held()) else {
            return false;
        };
        let needed = seconds_needed(held, axis, &self.judging.config, &self.traffic.content);
        let traffic = self.traffic_at(Some((axis, held.value)));
        let longer = needed.and_then(|needed| plan::longer(&traffic, needed, S::IS_VIRTUAL));
        let Some(duration) = longer else {
            return false;
        };
        if !S::IS_VIRTUAL {
            let (value, minutes) = (held.value, duration.as_secs() / 60);
            eprintln!("{axis} {value} held briefly. Going on with runs of {minutes} min.");
        }
        self.duration = Some(duration);
        let has_broken = |point: &Point| !point.may_hold();
        self.keep_only(search.clone(), |run| {
            run.point.as_ref().is_some_and(has_broken)
        });
        search.doubt_what_held();
        true
    }

    fn keep_only(&mut self, before: Search, is_kept: impl Fn(&Measured) -> bool) {
        let doubted = self.measured.extract_if(.., |run| !is_kept(run));
        self.set_aside = Some((before, doubted.collect()));
    }

    fn traffic_at(&self, at: Option<(Axis, f64)>) -> Traffic {
        let base = self.traffic;
        let mut traffic = at.map_or_else(|| base.clone(), |(axis, value)| axis.apply(value, base));
        if self.is_long {
            plan::lengthen(&mut traffic);
        }
        traffic.timing.duration = self.duration.or(traffic.timing.duration);
        traffic
    }

    /// Makes one run. If it is a point of a curve and was finished, says whether it held.
    fn measure(&mut self, at: Option<(Axis, f64)>) -> anyhow::Result<Option<bool>> {
        let traffic = self.traffic_at(at);
        let name = at.map(|(axis, value)| format!("{axis} {value}"));
        if !self.subject.get_ready()? {
            self.interrupted = true;
            return Ok(None);
        }
        let command = [(COMMAND, S::TITLE.to_owned())];
        let own = command.into_iter().chain(self.subject.facts(&traffic));
        let mut facts = self.args.facts(own.chain(traffic.facts()));
        let log = self.create_log(name.as_deref(), &facts)?;
        let recorder = Recorder::new(self.judging, self.most_misses(&traffic), log);
        let title = name.as_deref().unwrap_or(S::TITLE);
        let notes = self.subject.run(&traffic, &recorder, title)?;
        let cut_short = recorder.is_hopeless();
        if cut_short {
            facts.set(CUT_SHORT, "it was certain to miss its target");
        }
        let mut sinks = recorder.close().context("the run was closed twice")?;

        self.take_notes(&notes, sinks.left_out, at, &mut facts);
        sinks.run.facts = facts.clone();
        sinks.run.max_invalid = self.args.evidence.max_unjudged;
        let mix = traffic.content.mix.iter();
        sinks.run.expected_classes = mix.map(|part| part.class.to_string()).collect();
        let report = sinks.run.report(&self.prices);
        let has_repeated = traffic.has_repeated(&notes.sent);
        let may_be_cached = has_repeated && Self::may_gain_from_cache(&sinks.run);
        if may_be_cached || (has_repeated && !S::IS_VIRTUAL) {
            let text = PROMPTS_REPEATED.into();
            self.warnings.push(Warning { at, text });
        }
        let mut point = at
            .filter(|_| !notes.interrupted)
            .map(|(_, value)| Point::new(value, &traffic, &notes.sent, &report))
            .map(|point| Point { cut_short, ..point });
        if may_be_cached {
            point.iter_mut().for_each(Point::doubt_for_repeats);
        }
        let earlier = self.measured.iter().flat_map(|run| &run.point);
        let lightest = earlier.min_by(|one, other| one.value.total_cmp(&other.value));
        if let Some((point, lightest)) = point.as_mut().zip(lightest) {
            point.doubt_refusals_beyond(lightest);
        }
        let holds = point.as_ref().map(Point::may_hold);
        self.measured.push(Measured {
            point,
            report,
            schedule: notes.schedule,
            is_closed_loop: traffic.timing.concurrency.is_some(),
        });
        if let Some(log) = sinks.log {
            log.close(facts)?;
        }
        Ok(holds)
    }

    fn may_gain_from_cache(run: &Run) -> bool {
        let rows = || run.classes().values().flat_map(|class| &class.rows);
        // A real server need not say that it has a cache.
        let warm = rows().filter(|row| row.kind.is_warm.unwrap_or(!S::IS_VIRTUAL));
        let tokens = warm.filter(|row| row.is_completed()).map(Row::input_tokens);
        (tokens.sum::<Option<u64>>()).is_none_or(|it| it > SHORT_PROMPT * rows().count() as u64)
    }

    fn create_log(&mut self, name: Option<&str>, facts: &Facts) -> anyhow::Result<Option<LogFile>> {
        let Some(out) = &self.args.out else {
            return Ok(None);
        };
        let path = file_of_run(out, name);
        (self.traffic.inputs()).try_for_each(|input| protect(input, &path))?;
        let log = LogFile::create(&path, facts)?;
        if self.pipe.is_none() && !path.is_file() {
            self.pipe = Some(File::options().append(true).open(&path)?);
        }
        Ok(Some(log))
    }

    /// The misses that a long run may have in all, at the most lenient target of any class.
    fn most_misses(&self, traffic: &Traffic) -> Option<u64> {
        let requests = traffic.expected_requests().filter(|_| self.is_long)?;
        let classes = self.judging.config.classes();
        let allowed = classes.map(|(_, class)| 1.0 - class.slo().target());
        // Twice that, since the number of requests is only expected.
        Some((2.0 * requests * allowed.fold(0.0, f64::max)).ceil() as u64)
    }

    fn take_notes(
        &mut self,
        notes: &RunNotes,
        left_out: u64,
        at: Option<(Axis, f64)>,
        facts: &mut Facts,
    ) {
        let mut warnings = notes.warnings.clone();
        if notes.interrupted {
            self.interrupted = true;
            facts.set(INTERRUPTED, true);
            warnings.push(format!(
                "Stopped early. Open requests that were already late count as misses; \
                 those still in time ({}) are left out.",
                count(left_out)
            ));
        } else {
            // An earlier run of this load has been replaced.
            self.warnings.retain(|it| at.is_none() || it.at != at);
            warnings.extend(notes.sent.warnings());
        }
        if let Some(why) = &notes.unanswered {
            facts.set(UNANSWERED, why);
        }
        if let Some(schedule) = notes.schedule {
            facts.set("lateness_p99", millis(schedule.lateness_p99_ms));
        }
        let of_run = |text| Warning { at, text };
        self.warnings.extend(warnings.into_iter().map(of_run));
    }

    /// These runs are written nowhere; the reason names the seed that repeats one.
    fn shortfall_in_further_hours(
        &mut self,
        axis: Axis,
        value: f64,
    ) -> anyhow::Result<Option<String>> {
        let mut traffic = self.traffic_at(Some((axis, value)));
        traffic.timing.exact_rate = false;
        for _ in 0..FURTHER_HOURS {
            traffic.seed = traffic.seed.wrapping_add(1);
            let recorder = Recorder::new(self.judging, None, None);
            let name = format!("{axis} {value}, another hour");
            self.subject.run(&traffic, &recorder, &name)?;
            let mut sinks = recorder.close().context("the run was closed twice")?;
            if let Some(why) = clear_shortfall(&sinks.run.report(&self.prices)) {
                return Ok(Some(format!("{why} in the hour of seed {}", traffic.seed)));
            }
        }
        Ok(None)
    }
}

fn clear_shortfall(report: &Report) -> Option<String> {
    let mut standings = report.classes.values().flat_map(|class| &class.tier_counts);
    let under_target = standings.find_map(|standing| {
        let attained = standing.attainment()?;
        (attained < standing.target - TOLERANCE).then(|| {
            let (attained, target) = (percent(attained), exact_percent(standing.target));
            format!("tier {} attained {attained} of {target}", standing.tier)
        })
    });
    under_target.or_else(|| (report.queue == Queue::Growing).then(|| "the queue grew".into()))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::load::sim::Simulator;

    /// The simulator, taken for a real server whose runs begin at a minute.
    struct AsIfReal(Simulator);

    impl Subject for AsIfReal {
        const TITLE: &str = "test";
        const IS_VIRTUAL: bool = false;

        fn replicas(&self) -> u32 {
            1
        }

        fn facts(&self, _: &Traffic) -> Vec<(&'static str, String)> {
            Vec::new()
        }

        fn run(
            &mut self,
            traffic: &Traffic,
            to: &Recorder,
            name: &str,
        ) -> anyhow::Result<RunNotes> {
            self.0.run(traffic, to, name)
        }
    }

    #[derive(Parser)]
    struct Args {
        #[command(flatten)]
        simulator: Simulator,
        #[command(flatten)]
        test: LoadTestArgs,
    }

    #[test]
    fn a_search_of_a_real_server_goes_on_until_its_runs_are_long_enough() {
        // Each answer takes 40 s, so the server is saturated at one request a second.
        let words = "test --cap 40 --decode-base 4s --decode-per-sequence 0ms --prompt-tokens 10 \
                     --output-tokens 10 --slo ttft=1m";
        let Args { simulator, test } = Args::parse_from(words.split_whitespace());
        let judging = Judging {
            config: test.config().unwrap(),
            class: "default".into(),
            overrides_classes: false,
            has_conversations: false,
        };
        let subject = AsIfReal(simulator);
        let mut runs = Runs::new(&test, &test.traffic, &judging, Prices::default(), subject);
        let mut search = Search::new(0.6, 0.1..=100.0, false, 0.05);
        runs.search(Axis::Rate, &mut search).unwrap();
        assert_eq!(runs.duration, Some(plan::HOUR));
        assert!(
            (0.85..=1.05).contains(&search.held().unwrap()),
            "{search:?}"
        );
    }
}
