//! A proxy's process, and what Linux knows of it.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

const PROXY_CORE: &str = "0";
const TRAFFIC_CORE: &str = "1";

/// nginx at its best: one process, no log, and connections to the upstream that it keeps.
const NGINX_CONFIG: &str = "
daemon off; master_process off; pid nginx.pid;
events { worker_connections 4096; }
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream llm { server UPSTREAM; keepalive 1024; }
    server {
        listen LISTEN backlog=4096;
        location / {
            proxy_pass http://llm; proxy_http_version 1.1; proxy_set_header Connection '';
            proxy_buffering off; proxy_request_buffering off;
        }
    }
}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    None,
    Nginx,
    Goodput,
}

pub struct Contender {
    pub address: SocketAddr,
    process: Option<Child>,
    folder: TempDir,
}

pub fn pin_this_process() -> Result<()> {
    let pid = std::process::id().to_string();
    let output = Command::new("taskset")
        .args(["-pc", TRAFFIC_CORE, &pid])
        .output()?;
    ensure!(output.status.success(), "taskset failed");
    Ok(())
}

impl Contender {
    pub async fn start(kind: Kind, upstream: SocketAddr, options: &str) -> Result<Self> {
        let mut this = Self {
            address: upstream,
            process: None,
            folder: TempDir::new()?,
        };
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let (program, words) = match kind {
            Kind::None => return Ok(this),
            Kind::Nginx => {
                let config = (NGINX_CONFIG.replace("UPSTREAM", &upstream.to_string()))
                    .replace("LISTEN", &address.to_string());
                fs::write(this.folder.path().join("nginx.conf"), config)?;
                let program = std::env::var("GOODPUT_NGINX").unwrap_or("nginx".into());
                (program, "-p . -c nginx.conf -e error.log".to_owned())
            }
            Kind::Goodput => {
                let config = "[class.chat]\nttft = '1s'\ntpot = '100ms'\nmax_gap = '5s'";
                fs::write(this.folder.path().join("slo.toml"), config)?;
                let files = "--config slo.toml --records records.jsonl";
                let addresses =
                    format!("--upstream http://{upstream} --listen {address} --admin-listen 0");
                let program = env!("CARGO_BIN_EXE_goodput").to_owned();
                (program, format!("proxy {addresses} {files} {options}"))
            }
        };
        let mut command = Command::new("taskset");
        command
            .args(["-c", PROXY_CORE, &program])
            .args(words.split_whitespace());
        command
            .current_dir(&this.folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        this.address = address;
        let process = this.process.insert(command.spawn()?);
        loop {
            let is_up = TcpStream::connect(address).is_ok();
            tokio::time::sleep(Duration::from_millis(100)).await;
            ensure!(process.try_wait()?.is_none(), "cannot run {program}");
            if is_up {
                return Ok(this);
            }
        }
    }

    fn proc(&self, name: &str) -> Result<String> {
        Ok(format!(
            "/proc/{}/{name}",
            self.process.as_ref().context("no process")?.id()
        ))
    }

    /// Of all its threads, in the kernel too.
    pub fn cpu(&self) -> Result<Duration> {
        let Ok(threads) = self.proc("task") else {
            return Ok(Duration::ZERO);
        };
        let of_thread = |thread: std::io::Result<fs::DirEntry>| {
            let text = fs::read_to_string(thread?.path().join("schedstat"))?;
            Ok(Duration::from_nanos(
                text.split(' ').next().unwrap_or_default().parse()?,
            ))
        };
        fs::read_dir(threads)?.map(of_thread).sum()
    }

    pub fn resident_bytes(&self) -> Result<f64> {
        let status = fs::read_to_string(self.proc("status")?)?;
        let field = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let kibibytes: f64 = field
            .context("no VmRSS")?
            .trim_end_matches("kB")
            .trim()
            .parse()?;
        Ok(kibibytes * 1024.0)
    }

    pub fn open_files(&self) -> Result<usize> {
        Ok(fs::read_dir(self.proc("fd")?)?.count())
    }

    pub fn good_records(&self) -> Result<usize> {
        let records = fs::read_to_string(self.folder.path().join("records.jsonl"))?;
        Ok(records.matches(r#""verdict":"good""#).count())
    }
}

impl Drop for Contender {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
