//! A running proxy, and the two ends of its connections.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub const CONFIG: &str = "default_class = 'chat'\nclass.chat.completion_only = true\n";
pub const CHAT: &str = "/v1/chat/completions";
pub const STREAMED: &str = r#"{"model":"m","stream":true}"#;
pub const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
pub const TOKEN: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":\"Hi\"}}]}\n\n";
pub const ENDING: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n";

pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn goodput(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_goodput"));
    command.args(words.split_whitespace());
    command
}

/// An address that is bound, so that no other test gets it, but at which nothing listens.
pub fn closed_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket
        .bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())
        .unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

pub struct Proxy {
    process: Child,
    folder: TempDir,
    upstream: TcpListener,
    pub address: String,
    pub admin: String,
}

impl Proxy {
    pub fn start(options: &str) -> Self {
        Self::with_config(CONFIG, options)
    }

    pub fn with_config(config: &str, options: &str) -> Self {
        Self::to("http://UPSTREAM", config, options)
    }

    /// `UPSTREAM` in the URL stands for the address at which the test accepts.
    pub fn to(url: &str, config: &str, options: &str) -> Self {
        Self::run(goodput, url, config, options)
    }

    /// Under a limit of the shell's, such as `-f 1`.
    pub fn with_ulimit(limit: &str) -> Self {
        let limited = |words: &str| {
            let mut command = Command::new("sh");
            let script = format!("ulimit {limit}; exec \"$0\" {words}");
            command.args(["-c", &script, env!("CARGO_BIN_EXE_goodput")]);
            command
        };
        Self::run(limited, "http://UPSTREAM", CONFIG, "")
    }

    /// With a standard error that is full, and that nobody reads while the socket is kept.
    #[cfg(unix)]
    pub fn with_blocked_stderr() -> (Self, std::os::unix::net::UnixStream) {
        let (mut full, unread) = std::os::unix::net::UnixStream::pair().unwrap();
        full.set_nonblocking(true).unwrap();
        while full.write(&[0; 4096]).is_ok() {}
        full.set_nonblocking(false).unwrap();
        let blocked = |words: &str| {
            let mut command = Command::new("sh");
            let script = format!("exec \"$0\" {words} 2>&0");
            command.args(["-c", &script, env!("CARGO_BIN_EXE_goodput")]);
            command.stdin(std::os::fd::OwnedFd::from(full.try_clone().unwrap()));
            command
        };
        (Self::run(blocked, "http://UPSTREAM", CONFIG, ""), unread)
    }

    fn run(goodput: impl Fn(&str) -> Command, url: &str, config: &str, options: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("slo.toml"), config).unwrap();
        let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
        upstream.set_nonblocking(true).unwrap();
        let url = url.replace("UPSTREAM", &upstream.local_addr().unwrap().to_string());
        let files = match config {
            "" => "--records records.jsonl",
            _ => "--config slo.toml --records records.jsonl",
        };
        let words = format!("proxy --upstream {url} --listen 0 --admin-listen 0 {files} {options}");
        let mut process = goodput(&words)
            .current_dir(&folder)
            .stdout(Stdio::piped())
            .stderr(File::create(folder.path().join("stderr")).unwrap())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut address = || {
            let why = || fs::read_to_string(folder.path().join("stderr")).unwrap();
            let line = lines.next().unwrap_or_else(|| panic!("{}", why())).unwrap();
            line.split_once("http://").unwrap().1.to_owned()
        };
        Self {
            address: address(),
            admin: address(),
            process,
            folder,
            upstream,
        }
    }

    pub fn upstream_address(&self) -> String {
        self.upstream.local_addr().unwrap().to_string()
    }

    pub fn connect(&self) -> End {
        End::new(TcpStream::connect(&self.address).unwrap())
    }

    /// Each of `headers` ends in CRLF.
    pub fn post(&self, path: &str, headers: &str, body: &str) -> End {
        let mut client = self.connect();
        let (host, length) = (&self.address, body.len());
        client.write(&format!(
            "POST {path} HTTP/1.1\r\nhost: {host}\r\n{headers}content-length: {length}\r\n\r\n{body}"
        ));
        client
    }

    pub fn accept(&self) -> End {
        let (socket, _) = eventually("the proxy to connect", || self.upstream.accept().ok());
        socket.set_nonblocking(false).unwrap();
        End::new(socket)
    }

    /// The client's and the upstream's end of a stream whose first token has arrived.
    pub fn open_stream(&self, id: &str) -> (End, End) {
        let mut client = self.post(CHAT, &format!("x-request-id: {id}\r\n"), STREAMED);
        let mut server = self.accept();
        server.message();
        server.write(STREAM_HEAD).chunk(TOKEN);
        client.head();
        assert_eq!(client.next_chunk(), TOKEN);
        (client, server)
    }

    /// Plays a request that gets a whole answer, and gives its record.
    pub fn complete(&self, path: &str, headers: &str, body: &str) -> Value {
        let mut client = self.post(path, headers, body);
        let mut server = self.accept();
        server.message();
        server.write(STREAM_HEAD).chunk(TOKEN).finish();
        self.record(client.message().header("x-request-id").unwrap())
    }

    pub fn admin(&self, path: &str) -> Message {
        let mut client = End::new(TcpStream::connect(&self.admin).unwrap());
        client.write(&format!("GET {path} HTTP/1.1\r\nhost: admin\r\n\r\n"));
        client.message()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn records(&self) -> Vec<Value> {
        let text = self.read("records.jsonl");
        let whole = text.split_inclusive('\n').filter(|it| it.ends_with('\n'));
        let lines = whole.map(|it| serde_json::from_str::<Value>(it).unwrap());
        lines.filter(|line| line.get("verdict").is_some()).collect()
    }

    /// What the gate makes of the log as it stands.
    pub fn gate(&self, limits: &str) -> Value {
        let mut gate = goodput(&format!("gate records.jsonl --json {limits}"));
        serde_json::from_slice(&gate.current_dir(&self.folder).output().unwrap().stdout).unwrap()
    }

    pub fn record(&self, id: &str) -> Value {
        eventually(id, || self.records().into_iter().find(|it| it["id"] == id))
    }

    /// Checks how a request ended, and why the proxy says it ended it.
    #[track_caller]
    pub fn assert_ended(&self, id: &str, outcome: &str, status: u16, error: &str) {
        let record = self.record(id);
        assert_eq!(record["outcome"], outcome, "{record}");
        assert_eq!(record["status"], status, "{record}");
        assert_eq!(record["attributes"]["proxy_error"], error, "{record}");
    }

    pub fn await_message(&self, text: &str) {
        eventually(text, || self.read("stderr").contains(text).then_some(()));
    }

    pub fn signal(&self, name: &str) {
        let command = format!("kill -{name} {}", self.process.id());
        let status = Command::new("sh").args(["-c", &command]).status();
        assert!(status.unwrap().success());
    }

    pub fn await_exit(&mut self) {
        let status = eventually("the exit", || self.process.try_wait().unwrap());
        assert!(status.success(), "{}", self.read("stderr"));
    }

    pub fn stop(&mut self) {
        self.signal("TERM");
        self.await_exit();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[derive(Debug)]
pub struct Message {
    pub head: String,
    pub body: String,
}

impl Message {
    pub fn first_line(&self) -> &str {
        self.head.lines().next().unwrap()
    }

    pub fn status(&self) -> u16 {
        self.head.split(' ').nth(1).unwrap().parse().unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        (self.head.lines()).find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

/// One end of a connection to or from the proxy.
pub struct End(BufReader<TcpStream>);

impl End {
    fn new(socket: TcpStream) -> Self {
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self(BufReader::new(socket))
    }

    pub fn try_write(&mut self, text: &str) -> std::io::Result<()> {
        self.socket().write_all(text.as_bytes())
    }

    pub fn socket(&mut self) -> &mut TcpStream {
        self.0.get_mut()
    }

    pub fn rest_as_bytes(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut bytes) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
        bytes
    }

    pub fn write(&mut self, text: &str) -> &mut Self {
        self.try_write(text).unwrap();
        self
    }

    pub fn chunk(&mut self, text: &str) -> &mut Self {
        self.write(&chunked(text))
    }

    /// Ends a stream as it should end.
    pub fn finish(&mut self) {
        self.write(&(chunked(ENDING) + &chunked("")));
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.0.read_line(&mut line).unwrap() > 0, "closed early");
        line
    }

    fn exactly(&mut self, length: usize) -> String {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    fn lines_to_a_blank_one(&mut self) -> String {
        std::iter::from_fn(|| Some(self.line()).filter(|line| line != "\r\n")).collect()
    }

    pub fn head(&mut self) -> Message {
        Message {
            head: self.lines_to_a_blank_one(),
            body: String::new(),
        }
    }

    /// Empty at the last, whose trailers are left unread.
    pub fn next_chunk(&mut self) -> String {
        match usize::from_str_radix(self.line().trim(), 16).unwrap() {
            0 => String::new(),
            length => self.exactly(length + 2)[..length].to_owned(),
        }
    }

    /// The rest of a chunked body, and then its trailers.
    pub fn chunks(&mut self) -> String {
        let chunks = std::iter::from_fn(|| Some(self.next_chunk()).filter(|it| !it.is_empty()));
        chunks.collect::<String>() + &self.lines_to_a_blank_one()
    }

    pub fn message(&mut self) -> Message {
        let mut message = self.head();
        if message.header("transfer-encoding").is_some() {
            message.body = self.chunks();
        } else if let Some(length) = message.header("content-length") {
            message.body = self.exactly(length.parse().unwrap());
        }
        message
    }

    /// Reads to the end, and says whether that was a reset.
    pub fn is_reset(&mut self) -> bool {
        let end = self.0.read_to_end(&mut Vec::new());
        end.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::ConnectionReset))
            .is_err()
    }

    /// What comes until the proxy closes the connection.
    pub fn rest(&mut self) -> String {
        String::from_utf8(self.rest_as_bytes()).unwrap()
    }
}

pub fn chunked(text: &str) -> String {
    format!("{:X}\r\n{text}\r\n", text.len())
}
