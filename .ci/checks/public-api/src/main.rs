//! Prints a crate's public items, one a line, from its rustdoc JSON.

use std::error::Error;

/// The auto traits that stable code cannot name, and so cannot rely on.
const UNSTABLE_TRAITS: [&str; 2] = ["core::marker::Freeze", "core::marker::StructuralPartialEq"];

fn main() -> Result<(), Box<dyn Error>> {
    let json = std::env::args_os().nth(1).ok_or("name a JSON file")?;
    let api = public_api::Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .build()?;
    for item in api.items().map(ToString::to_string) {
        if !UNSTABLE_TRAITS.iter().any(|name| item.contains(name)) {
            println!("{item}");
        }
    }
    Ok(())
}
