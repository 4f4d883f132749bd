//! What several subcommands share.
