//! A live view of one or several monitors, made of what their admin addresses serve.

mod admission;
mod charts;
mod fleet;
mod replicas;
mod source;
mod view;

use std::io::{IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::Duration;

use anyhow::bail;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};
use ratatui::layout::Rect;
use ratatui::prelude::{Buffer, Widget};
use tokio::runtime::Runtime;
use tokio::time::MissedTickBehavior;
use unicode_width::UnicodeWidthStr;

pub use self::source::Source;

use self::fleet::Fleet;
use self::source::{Reader, Round};
use self::view::View;

/// How soon a round that has arrived is shown.
const KEY_WAIT: Duration = Duration::from_millis(100);
const PRINTED_WIDTH: u16 = 120;
/// Without the rows of the classes and of the replicas.
const PRINTED_HEIGHT: usize = 21;

/// Shows the sources until a key ends it; or prints them once, if asked or without a terminal.
pub fn run(sources: Vec<Source>, interval: Duration, once: bool) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let mut fleet = Fleet::new(sources.iter().map(Source::name).collect());
    let reader = Reader::new(sources)?;
    fleet.update(runtime.block_on(reader.read()));
    if once || !std::io::stdout().is_terminal() {
        return print(&fleet);
    }
    let rounds = keep_reading(runtime, reader, interval)?;
    let result = show(&mut ratatui::try_init()?, fleet, &rounds);
    // This fails if the terminal has gone, and then there is nobody to tell.
    let _ = ratatui::try_restore();
    result
}

/// Reads on a thread of its own, which hangs up at SIGTERM so that the terminal is restored.
fn keep_reading(
    runtime: Runtime,
    reader: Reader,
    interval: Duration,
) -> anyhow::Result<Receiver<Round>> {
    let (sender, rounds) = mpsc::sync_channel(1);
    let stop = {
        let _context = runtime.enter();
        crate::load::stop_signal()?
    };
    let reading = async move {
        let mut ticks = tokio::time::interval(interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.tick().await;
        loop {
            ticks.tick().await;
            if sender.send(reader.read().await).is_err() {
                return;
            }
        }
    };
    thread::Builder::new().spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                () = reading => {}
                () = stop => {}
            }
        });
    })?;
    Ok(rounds)
}

fn show(
    terminal: &mut DefaultTerminal,
    mut fleet: Fleet,
    rounds: &Receiver<Round>,
) -> anyhow::Result<()> {
    let mut selected = fleet.busiest_class();
    loop {
        selected = selected.min(fleet.classes.len().saturating_sub(1));
        terminal.draw(|frame| frame.render_widget(View::live(&fleet, selected), frame.area()))?;
        let event = loop {
            if event::poll(KEY_WAIT)? {
                break Some(event::read()?);
            }
            match rounds.try_recv() {
                Ok(round) => {
                    fleet.update(round);
                    break None;
                }
                Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Disconnected) => return Ok(()),
            }
        };
        let Some(key) = event.and_then(|event| event.as_key_press_event()) else {
            continue;
        };
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Ok(()),
            KeyCode::Down | KeyCode::Char('j') => selected += 1,
            KeyCode::Up | KeyCode::Char('k') => selected = selected.saturating_sub(1),
            _ => {}
        }
    }
}

fn print(fleet: &Fleet) -> anyhow::Result<()> {
    if fleet.present().next().is_none() {
        let replicas = fleet.replicas.iter();
        let problems: Vec<_> = replicas
            .filter_map(|it| Some(format!("{}: {}", it.address, it.problem.as_ref()?)))
            .collect();
        bail!("{}", problems.join("; "));
    }
    let height = PRINTED_HEIGHT + fleet.classes.len() + fleet.replicas.len();
    let area = Rect::new(0, 0, PRINTED_WIDTH, u16::try_from(height)?);
    let mut buffer = Buffer::empty(area);
    View::printed(fleet).render(area, &mut buffer);
    let mut output = std::io::stdout().lock();
    for row in buffer.content().chunks(PRINTED_WIDTH.into()) {
        let (mut line, mut column) = (String::new(), 0);
        while let Some(cell) = row.get(column) {
            line.push_str(cell.symbol());
            column += cell.symbol().width().max(1);
        }
        writeln!(output, "{}", line.trim_end())?;
    }
    Ok(())
}
