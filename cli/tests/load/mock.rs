//! A server that answers as it is told, to cause faults and to see what was sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub const TOKEN: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":\"a\"}}]}\n\n";
const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";

/// Is given each request's number. That of `bench`'s trial request is 0.
pub type Script = fn(usize) -> Reply;

pub enum Reply {
    /// Sends these bytes and closes the connection.
    Close(String),
    /// Sends these bytes and then nothing, until the client leaves.
    Hang(String),
}

pub fn stream(events: &str) -> String {
    format!("{STREAM_HEAD}{events}")
}

pub fn answer() -> Reply {
    Reply::Close(stream(&format!("{TOKEN}{TOKEN}data: [DONE]\n\n")))
}

/// `head` is the status, and any headers after it.
pub fn document(head: &str, body: &str) -> Reply {
    Reply::Close(format!(
        "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}"
    ))
}

#[derive(Clone, Debug)]
pub struct Seen {
    /// The request line and the headers.
    pub head: String,
    pub body: Value,
}

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Mock {
    pub fn start(script: Script) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let seen = Arc::<Mutex<Vec<Seen>>>::default();
        let log = Arc::clone(&seen);
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let log = Arc::clone(&log);
                std::thread::spawn(move || serve(connection, &log, script));
            }
        });
        Self { url, seen }
    }

    /// The bodies after that of the trial request.
    pub fn bodies(&self) -> Vec<Value> {
        let seen = self.seen().into_iter().skip(1);
        seen.map(|seen| seen.body).collect()
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

fn serve(connection: TcpStream, log: &Mutex<Vec<Seen>>, script: Script) -> std::io::Result<()> {
    connection.set_nodelay(true)?;
    let mut reader = BufReader::new(&connection);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(());
        }
    }
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let number = {
        let mut log = log.lock().unwrap();
        log.push(Seen {
            head,
            body: serde_json::from_slice(&body).unwrap_or_default(),
        });
        log.len() - 1
    };
    match script(number) {
        Reply::Close(bytes) => (&connection).write_all(bytes.as_bytes()),
        Reply::Hang(bytes) => {
            (&connection).write_all(bytes.as_bytes())?;
            reader.read_to_end(&mut body).map(drop)
        }
    }
}
