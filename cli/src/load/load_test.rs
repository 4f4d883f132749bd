//! The options that `bench` and `sim` share, and the way from them to a report.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use goodput::Config;

use super::capacity::Goal;
use super::findings::{Findings, Warning};
use super::log_file::{Format, protect};
use super::plan::PlanArgs;
use super::recorder::Judging;
use super::runs::Runs;
use super::{Subject, Traffic};
use crate::analysis::Facts;
use crate::args::{EvidenceArgs, PriceArgs, ReportOutputArgs, SloArgs, parse};
use crate::render::harmless;

/// The limits when none are given.
const DEFAULT_SLO: &str = "ttft=1s,tpot=40ms,max_gap=5s";
/// The one class that `--slo` makes.
const ONLY_CLASS: &str = "default";
/// As a shell reports a command that Ctrl-C ended.
const STOPPED_EARLY: u8 = 130;

#[derive(Debug, clap::Args)]
pub struct LoadTestArgs {
    #[command(flatten)]
    pub traffic: Traffic,

    #[command(
        flatten,
        next_help_heading = "Judging [default: ttft=1s,tpot=40ms,max_gap=5s]"
    )]
    slo: SloArgs,

    /// The class of --config that the requests belong to [default: its default class]
    #[arg(long, value_name = "NAME", requires = "config")]
    class: Option<String>,

    #[command(flatten)]
    plan: PlanArgs,

    #[command(flatten)]
    pub(super) evidence: EvidenceArgs,

    #[command(flatten, next_help_heading = "Output")]
    output: ReportOutputArgs,

    /// Write the records here, as JSON lines or as .csv, and the run's facts to FILE.meta.json; a
    /// sweep or a search writes one file a run, such as run.rate-8.jsonl
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,

    /// A fact to keep with the run, such as hardware=H100 or quantisation=fp8
    #[arg(long = "fact", value_name = "KEY=VALUE", value_parser = parse::pair)]
    facts: Vec<(String, String)>,

    #[command(flatten)]
    prices: PriceArgs,
}

impl LoadTestArgs {
    /// The limits of `--slo` hold for each class of a mix.
    pub fn config(&self) -> anyhow::Result<Config> {
        let config = self.slo.or(DEFAULT_SLO)?;
        let mix = &self.traffic.content.mix;
        let only = config.class(ONLY_CLASS);
        let Some((limits, first)) = only
            .filter(|_| config.classes().count() == 1)
            .zip(mix.first())
        else {
            return Ok(config);
        };
        let names: BTreeSet<_> = mix.iter().map(|part| &*part.class).collect();
        let builder = Config::builder()
            .vocabulary(config.vocabulary().clone())
            .default_class(&*first.class);
        let builder =
            (names.into_iter()).fold(builder, |all, name| all.class(name, limits.clone()));
        builder.build().context("--mix")
    }

    fn judging(&self, traffic: &Traffic) -> anyhow::Result<Judging> {
        let config = self.config()?;
        let mixed = traffic.content.mix.iter().map(|part| &*part.class);
        let named: Vec<_> = self.class.as_deref().into_iter().chain(mixed).collect();
        let known: Vec<_> = config.classes().map(|(name, _)| name).collect();
        for class in &named {
            ensure!(
                known.contains(class),
                "the class {class} is not among those of --config: {}",
                known.join(", ")
            );
        }
        Ok(Judging {
            class: named.first().unwrap_or(&config.default_class()).to_string(),
            overrides_classes: self.class.is_some(),
            has_conversations: traffic.content.has_conversations(),
            config,
        })
    }

    /// Finds out before a run that an output cannot be written, or would replace an input.
    fn check_outputs(&self) -> anyhow::Result<()> {
        if let Some(out) = &self.out {
            Format::of(out)?;
            ensure!(
                self.output.to.html.as_ref() != Some(out),
                "--html and --out name the same file"
            );
            for input in self.traffic.inputs() {
                protect(input, out)?;
            }
        }
        self.output.to.check()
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
        subject: impl FnOnce(&Traffic) -> anyhow::Result<S>,
    ) -> anyhow::Result<ExitCode> {
        self.check_outputs()?;
        let mut traffic = self.traffic.clone();
        let of_inputs = traffic.read_inputs()?;
        let judging = self.judging(&traffic)?;
        let mut plan = self.plan.plan(&traffic, max_open, S::IS_VIRTUAL)?;
        let subject = subject(&traffic)?;
        let (config, replicas) = (&judging.config, subject.replicas());
        let class = config.class(&judging.class).context("no such class")?;
        let goal = Goal {
            config,
            target: class.slo().target(),
            peak_rps: self.plan.peak,
            replicas,
            content: &traffic.content,
        };
        let prices = self.prices.prices(replicas)?;
        let mut runs = Runs::new(self, &traffic, &judging, prices, subject);
        let followed = runs.follow(&mut plan);
        // Whatever went wrong later, what was measured is still shown.
        let failure = followed.as_ref().err();
        let mut warnings: Vec<_> = of_inputs.into_iter().map(Warning::from).collect();
        warnings.append(&mut runs.warnings);
        // Without its causes, which may be a server's words.
        warnings.extend(failure.map(|error| format!("Unfinished: {error}.").into()));
        let findings = Findings::new(&plan, &goal, runs.measured, warnings);
        let shown = findings.map_or(Ok(()), |findings| self.show(&findings, S::TITLE));
        followed.and(shown)?;
        Ok(if runs.interrupted {
            STOPPED_EARLY.into()
        } else {
            ExitCode::SUCCESS
        })
    }

    fn show(&self, findings: &Findings, title: &str) -> anyhow::Result<()> {
        // The tables have a place for warnings, but JSON goes to a program.
        for warning in findings
            .report
            .warnings
            .iter()
            .filter(|_| self.output.to.json)
        {
            eprintln!("warning: {}", harmless(warning));
        }
        self.output.emit(findings, &findings.document(title))
    }
}
