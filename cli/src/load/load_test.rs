//! Makes the planned runs against a subject, and ends in the report.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use goodput::Config;
use serde::Serialize;

use super::curve::Point;
use super::findings::{Findings, Goal, Measured};
use super::plan::{Axis, Plan, PlanArgs};
use super::{LogFile, Recorder, Traffic};
use crate::analysis::{Facts, Prices};
use crate::args::parse;
use crate::args::{OutputArgs, PriceArgs, SloArgs};
use crate::render::format::{count, millis};
use crate::render::harmless;

/// The limits when none are given.
const DEFAULT_SLO: &str = "ttft=1s,tpot=40ms,max_gap=5s";
/// As a shell reports a command that Ctrl-C ended.
const STOPPED_EARLY: u8 = 130;

/// What is under load: the model, or a real server.
pub trait Subject {
    const TITLE: &str;

    fn replicas(&self) -> u32;

    /// Called before each run, and before anything is written. False if the user has called it off.
    fn get_ready(&mut self) -> anyhow::Result<bool> {
        Ok(true)
    }

    fn facts(&self, traffic: &Traffic) -> Vec<(&'static str, String)>;

    /// Sends the traffic and returns once every request is settled. `name` is for progress.
    fn run(
        &mut self,
        traffic: &Traffic,
        recorder: &Recorder,
        name: &str,
    ) -> anyhow::Result<RunNotes>;
}

/// How a run went, apart from its records.
#[derive(Debug, Default)]
pub struct RunNotes {
    pub interrupted: bool,
    pub schedule: Option<Schedule>,
    pub warnings: Vec<String>,
}

/// How well the load generator kept time.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Schedule {
    pub lateness_p50_ms: f64,
    pub lateness_p99_ms: f64,
    pub lateness_max_ms: f64,
    pub most_open: u32,
    pub turned_away: u64,
}

#[derive(Debug, clap::Args)]
pub struct LoadTestArgs {
    #[command(
        flatten,
        next_help_heading = "Judging [default: ttft=1s,tpot=40ms,max_gap=5s]"
    )]
    slo: SloArgs,

    /// The class of --config that the requests belong to [default: its default class]
    #[arg(long, value_name = "NAME", requires = "config")]
    class: Option<String>,

    #[command(flatten, next_help_heading = "Output")]
    output: OutputArgs,

    /// Write the records here, and the run's facts to FILE.meta.json; a sweep or a search
    /// writes one file a run, such as run.rate-8.jsonl
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,

    /// A fact to keep with the run, such as hardware=H100 or quantisation=fp8
    #[arg(long = "fact", value_name = "KEY=VALUE", value_parser = parse::pair)]
    facts: Vec<(String, String)>,

    #[command(flatten)]
    pub traffic: Traffic,

    #[command(flatten)]
    plan: PlanArgs,

    #[command(flatten)]
    prices: PriceArgs,
}

impl LoadTestArgs {
    pub fn config(&self) -> anyhow::Result<Config> {
        self.slo.or(DEFAULT_SLO)
    }

    pub fn swept(&self) -> Option<Axis> {
        self.plan.swept()
    }

    /// Refuses an output that would replace `input`.
    pub fn protect(&self, input: &PathBuf) -> anyhow::Result<()> {
        let out = self.out.as_ref().and_then(|out| out.canonicalize().ok());
        let clashes = out.is_some() && out == input.canonicalize().ok();
        anyhow::ensure!(
            !clashes,
            "--out would overwrite the input {}",
            input.display()
        );
        self.output.check_against([input])
    }

    /// The command's own facts, then the user's.
    pub fn facts(&self, own: impl IntoIterator<Item = (&'static str, String)>) -> Facts {
        let mut facts = Facts::default();
        let own = own.into_iter().map(|(key, value)| (key.to_owned(), value));
        for (key, value) in own.chain(self.facts.iter().cloned()) {
            facts.set(key, value);
        }
        facts
    }

    /// Checks the options, and only then makes the subject, which may reach for the network.
    pub fn run<S: Subject>(
        &self,
        max_open: u32,
        subject: impl FnOnce() -> anyhow::Result<S>,
    ) -> anyhow::Result<ExitCode> {
        self.output.check()?;
        let config = self.config()?;
        let class = self.class.as_deref().unwrap_or(config.default_class());
        let found = config.class(class).with_context(|| {
            let names: Vec<_> = config.classes().map(|(name, _)| name).collect();
            format!(
                "--class {class} is not among those of --config: {}",
                names.join(", ")
            )
        })?;
        let mut plan = self.plan.plan(&self.traffic, max_open)?;
        let subject = subject()?;
        let goal = Goal {
            target: found.slo().target(),
            peak_rps: self.plan.peak,
            replicas: subject.replicas(),
        };
        let mut load_test = LoadTest {
            args: self,
            config: &config,
            class,
            prices: self.prices.prices(subject.replicas())?,
            subject,
            runs: Vec::new(),
            warnings: Vec::new(),
            interrupted: false,
        };
        let followed = load_test.follow(&mut plan);
        // Whatever went wrong later, what was measured is still shown.
        let failure = followed
            .as_ref()
            .err()
            .map(|error| format!("Unfinished: {error:#}"));
        load_test.warnings.extend(failure);
        let findings = Findings::new(&plan, &goal, load_test.runs, load_test.warnings);
        let shown = findings.map_or(Ok(()), |findings| self.show(&findings, S::TITLE));
        followed.and(shown)?;
        Ok(if load_test.interrupted {
            STOPPED_EARLY.into()
        } else {
            ExitCode::SUCCESS
        })
    }

    fn show(&self, findings: &Findings, title: &str) -> anyhow::Result<()> {
        // The tables have a place for warnings, but JSON goes to a program.
        for warning in findings.report.warnings.iter().filter(|_| self.output.json) {
            eprintln!("warning: {}", harmless(warning));
        }
        self.output.emit(findings, &findings.document(title))
    }
}

struct LoadTest<'a, S> {
    args: &'a LoadTestArgs,
    config: &'a Config,
    class: &'a str,
    prices: Prices,
    subject: S,
    runs: Vec<Measured>,
    warnings: Vec<String>,
    interrupted: bool,
}

impl<S: Subject> LoadTest<'_, S> {
    fn follow(&mut self, plan: &mut Plan) -> anyhow::Result<()> {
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
                while let Some(value) = search.propose() {
                    let Some(holds) = self.measure(Some((*axis, value)))? else {
                        break;
                    };
                    search.learn(value, holds);
                }
            }
        }
        Ok(())
    }

    /// Makes one run. If it is a point of a curve and was finished, says whether it held the target.
    fn measure(&mut self, at: Option<(Axis, f64)>) -> anyhow::Result<Option<bool>> {
        let base = &self.args.traffic;
        let traffic = at.map_or_else(|| base.clone(), |(axis, value)| axis.apply(value, base));
        let name = at.map(|(axis, value)| format!("{axis} {value}"));
        if !self.subject.get_ready()? {
            self.interrupted = true;
            return Ok(None);
        }
        let command = [("command", S::TITLE.to_owned())];
        let own = command
            .into_iter()
            .chain(self.subject.facts(&traffic))
            .chain(traffic.facts());
        let mut facts = self.args.facts(own);
        let path = self
            .args
            .out
            .as_deref()
            .map(|out| file_of_run(out, name.as_deref()));
        let log = path
            .map(|path| LogFile::create(&path, &facts))
            .transpose()?;
        let recorder = Recorder::new(self.config, self.class, traffic.warmup, log);
        let mut notes =
            self.subject
                .run(&traffic, &recorder, name.as_deref().unwrap_or(S::TITLE))?;
        let mut sinks = recorder.close().context("the run was closed twice")?;

        if notes.interrupted {
            self.interrupted = true;
            facts.set("interrupted", true);
            notes.warnings.push(format!(
                "Stopped early. Open requests that were already late count as misses; \
                 those still in time ({}) are left out.",
                count(sinks.left_out)
            ));
        }
        if let Some(schedule) = notes.schedule {
            facts.set("lateness_p99", millis(schedule.lateness_p99_ms));
        }
        let prefix = name.map(|name| format!("At {name}: ")).unwrap_or_default();
        self.warnings.extend(
            notes
                .warnings
                .iter()
                .map(|warning| format!("{prefix}{warning}")),
        );
        sinks.run.facts = facts.clone();
        let report = sinks.run.report(&self.prices);
        let point = at
            .filter(|_| !notes.interrupted)
            .map(|(_, value)| Point::new(value, report.classes.get(self.class)));
        let holds = point.as_ref().map(|point| point.holds);
        self.runs.push(Measured {
            point,
            report,
            schedule: notes.schedule,
            is_closed_loop: traffic.concurrency.is_some(),
        });
        if let Some(log) = sinks.log {
            log.save(&facts).and(log.close())?;
        }
        Ok(holds)
    }
}

/// `run.jsonl` for the run named `rate 8` is `run.rate-8.jsonl`.
fn file_of_run(out: &Path, name: Option<&str>) -> PathBuf {
    // A pipe or a device takes every run.
    let is_special = out.metadata().is_ok_and(|found| !found.is_file());
    let Some(name) = name.filter(|_| !is_special) else {
        return out.into();
    };
    let extension = out
        .extension()
        .map_or("jsonl".into(), |extension| extension.to_string_lossy());
    out.with_extension(format!("{}.{extension}", name.replace(' ', "-")))
}
