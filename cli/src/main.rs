//! The `goodput` command.
//!
//! Each module imports only those before it: `render`, `analysis`, `input`, `args`, then `load`
//! and `promql`, then `proxy` and `top`, then `commands`.

mod analysis;
mod args;
mod commands;
mod input;
mod load;
mod promql;
mod proxy;
mod render;
mod top;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::commands::{bench, compare, completions, dashboard, gate, inspect, report, rules, sim};

/// Load-tests an LLM service, explains its misses and writes its alerts.
#[derive(Debug, Parser)]
#[command(name = "goodput", version, max_term_width = 100)]
enum Command {
    Report(Box<report::Args>),
    Compare(Box<compare::Args>),
    Gate(Box<gate::Args>),
    Bench(Box<bench::Args>),
    Sim(Box<sim::Args>),
    Rules(Box<rules::Args>),
    Dashboard(Box<dashboard::Args>),
    Inspect(Box<inspect::Args>),
    Proxy(Box<commands::proxy::Args>),
    Top(Box<commands::top::Args>),
    Completions(completions::Args),
}

/// The status of a usage or input error, as clap has it.
const USAGE_OR_INPUT_ERROR: u8 = 2;

fn main() -> ExitCode {
    // A write past `ulimit -f` then fails as on a full disk, where the signal would kill silently.
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Default::default());
    let result = match Command::parse() {
        Command::Report(args) => report::run(*args),
        Command::Compare(args) => compare::run(*args),
        Command::Gate(args) => gate::run(*args),
        Command::Bench(args) => bench::run(*args),
        Command::Sim(args) => sim::run(*args),
        Command::Rules(args) => rules::run(*args),
        Command::Dashboard(args) => dashboard::run(*args),
        Command::Inspect(args) => inspect::run(*args),
        Command::Proxy(args) => commands::proxy::run(*args),
        Command::Top(args) => commands::top::run(*args),
        Command::Completions(args) => completions::run(args, Command::command()),
    };
    match result {
        Ok(status) => status,
        // The reader of a pipe, such as `head`, has seen enough.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            // The message may quote a file or a server.
            let message = format!("{error:#}");
            let lines: Vec<_> = message.lines().map(render::harmless).collect();
            eprintln!("error: {}", lines.join("\n"));
            ExitCode::from(USAGE_OR_INPUT_ERROR)
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use super::{Command, CommandFactory, Parser};

    /// The calls of `goodput` in a help page, each without its pipes and redirections.
    fn examples(help: &str) -> Vec<Vec<String>> {
        let help = help.replace("\\\n", "");
        let calls = help.split(['\n', '|']).map(str::trim);
        let words = |call: &str| {
            // Every second piece stood between single quotes.
            let pieces = call.split('\'').enumerate();
            let words = pieces.flat_map(|(index, piece)| match index % 2 {
                0 => piece.split_whitespace().collect(),
                _ => vec![piece],
            });
            let words = words.take_while(|word| !word.starts_with('>'));
            words.map(str::to_owned).collect()
        };
        (calls.filter(|call| call.starts_with("goodput ")))
            .map(words)
            .collect()
    }

    #[test]
    fn every_subcommand_has_examples_and_all_of_them_parse() {
        for subcommand in Command::command().get_subcommands() {
            let name = subcommand.get_name();
            let help = subcommand.get_after_help().map(ToString::to_string);
            let examples = examples(&help.unwrap_or_default());
            assert!(!examples.is_empty(), "{name} has no example");
            for words in examples {
                assert_eq!(words[1], name);
                if let Err(error) = Command::try_parse_from(&words) {
                    panic!("{words:?}: {error}");
                }
            }
        }
    }
}
