//! `goodput completions`: a script with which a shell completes the command.

use std::io::Write;
use std::process::ExitCode;

use clap::{Arg, Command, ValueHint};
use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  For bash:
    goodput completions bash >~/.local/share/bash-completion/completions/goodput
  For zsh, in a folder of $fpath:
    goodput completions zsh >~/.zfunc/_goodput
  For fish:
    goodput completions fish >~/.config/fish/completions/goodput.fish";

/// Prints a script with which a shell completes subcommands, options and file names
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell that will load the script
    shell: Shell,
}

pub fn run(args: Args, command: Command) -> anyhow::Result<ExitCode> {
    let name = command.get_name().to_owned();
    let mut command = command.mut_subcommands(|subcommand| subcommand.mut_args(with_hint));
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, name, &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// Without a hint, bash offers file names for every value, and splits those that have a space.
fn with_hint(arg: Arg) -> Arg {
    match arg.get_value_hint() {
        ValueHint::AnyPath => arg.value_hint(ValueHint::FilePath),
        _ if arg.get_action().takes_values() => arg.value_hint(ValueHint::Other),
        _ => arg,
    }
}
