//! Each way in which a gRPC call can end, as a tonic server and its client both see it.

use std::net::SocketAddr;

use futures_util::{FutureExt, StreamExt, stream};
use goodput::Outcome::{
    Cancelled, Completed, CutOff, Dropped, Failed, Invalid, Rejected, TimedOut,
};
use goodput::grpc::Call;
use goodput::{Finish, Outcome, Slo, Tracker};
use tokio::net::{TcpListener, TcpStream};
use tonic::transport::Server;
use tonic::{Code, Request, Response, Status};

use crate::grpc_service::{Words, generate, serve};
use crate::rig::{Rig, ms};
use crate::{DEADLINE, closed_port, pass_the_deadline, wait_until};

/// The request is a script: what the handler does before the `|`, and what its stream does after.
async fn follow(script: String) -> Result<Response<Words>, Status> {
    async fn step(step: String) -> Result<String, Status> {
        match (step.as_str(), step.parse()) {
            (_, Ok(code)) => Err(Status::new(Code::from_i32(code), "on purpose")),
            ("hang", _) => std::future::pending().await,
            ("long", _) => Ok("a".repeat(5 << 20)),
            ("panic", _) => panic!("on purpose"),
            _ => Ok(step),
        }
    }
    let (handler, words) = script.split_once('|').unwrap();
    step(handler.into()).await?;
    let words: Vec<_> = words.split_whitespace().map(str::to_owned).collect();
    Ok(Response::new(stream::iter(words).then(step).boxed()))
}

#[expect(clippy::ptr_arg, reason = "the message's type is `String`")]
fn observe(word: &String, tracker: &mut Tracker) {
    match word.as_str() {
        "." => tracker.finish_reason(Finish::Stop),
        word => tracker.tokens(word.len() as u64),
    }
}

struct Pair {
    server: Rig,
    client: Rig,
    address: SocketAddr,
    adjust: fn(Call) -> Call,
}

impl Pair {
    async fn new() -> Self {
        Self::with(Server::builder(), |call| call).await
    }

    async fn with(builder: Server, adjust: fn(Call) -> Call) -> Self {
        let [server, client] =
            [(); 2].map(|()| Rig::new(Slo::builder().completion_only().build().unwrap()));
        let monitor = server.monitor.clone();
        let handler = move |request: Request<String>| {
            let call = adjust(Call::new(monitor.start(), &request));
            let response = call.track(follow(request.into_inner()), observe);
            async { Ok(response.await?.map(StreamExt::boxed)) }
        };
        Self {
            address: serve(builder, handler).await,
            server,
            client,
            adjust,
        }
    }

    fn call(&self, script: &str) -> impl Future<Output = Result<Words, Status>> + use<> {
        let mut request = Request::new(script.to_owned());
        request.set_timeout(DEADLINE);
        self.send(request)
    }

    fn send(
        &self,
        request: Request<String>,
    ) -> impl Future<Output = Result<Words, Status>> + use<> {
        let call = (self.adjust)(Call::new(self.client.monitor.start(), &request));
        let response = call.track(generate(self.address, request), observe);
        async { Ok(response.await?.into_inner().boxed()) }
    }

    /// The words of a call, up to its end or its status.
    async fn read(&self, script: &str) -> (String, Code) {
        let mut text = String::new();
        let result = async {
            let mut words = self.call(script).await?;
            while let Some(word) = words.next().await {
                text += &word?;
            }
            Ok::<_, Status>(())
        };
        let code = result
            .await
            .map_or_else(|status| status.code(), |()| Code::Ok);
        (text, code)
    }

    async fn handler_has_begun(&self) {
        wait_until(|| self.server.monitor.open_requests().len() == 1).await;
    }

    fn wait(&self, millis: u64) {
        self.server.wait(millis);
        self.client.wait(millis);
    }

    /// The server's, then the client's.
    async fn outcomes(&self) -> [Outcome; 2] {
        let sides = [&self.server, &self.client];
        wait_until(|| sides.iter().all(|side| !side.settled().is_empty())).await;
        sides.map(|side| side.only().record().outcome)
    }
}

const DEADLINE_MILLIS: u64 = DEADLINE.as_millis() as u64;

#[tokio::test]
async fn a_whole_answer_completes_with_its_tokens_and_times() {
    let pair = Pair::new().await;
    let call = pair.call("|a bcd .");
    pair.wait(70);
    let words: Vec<_> = call.await.unwrap().map(Result::unwrap).collect().await;
    assert_eq!(words, ["a", "bcd", "."]);
    assert_eq!(pair.outcomes().await, [Completed; 2]);
    for (side, ttft) in [(&pair.server, 0), (&pair.client, 70)] {
        let record = side.only().record().clone();
        assert_eq!(
            (
                record.chunks,
                record.output_tokens,
                record.ttft,
                record.finish
            ),
            (Some(2), Some(4), Some(ms(ttft)), Some(Finish::Stop))
        );
    }
}

#[tokio::test]
async fn ok_with_no_finish_is_cut_off_unless_the_protocol_has_no_marker() {
    let unmarked = Pair::with(Server::builder(), Call::without_end_marker).await;
    for (pair, outcome) in [(Pair::new().await, CutOff), (unmarked, Completed)] {
        assert_eq!(pair.read("|a b").await, ("ab".into(), Code::Ok));
        assert_eq!(pair.outcomes().await, [outcome; 2]);
    }
}

#[tokio::test]
async fn every_status_before_the_stream_and_in_the_trailers() {
    let table: [(&[Code], Outcome); 5] = [
        (&[Code::Cancelled], Cancelled),
        (&[Code::DeadlineExceeded], TimedOut),
        (&[Code::ResourceExhausted, Code::Unavailable], Rejected),
        (
            &[
                Code::InvalidArgument,
                Code::OutOfRange,
                Code::NotFound,
                Code::AlreadyExists,
                Code::Unauthenticated,
                Code::PermissionDenied,
            ],
            Invalid,
        ),
        (
            &[
                Code::Unknown,
                Code::Internal,
                Code::DataLoss,
                Code::Aborted,
                Code::FailedPrecondition,
                Code::Unimplemented,
            ],
            Failed,
        ),
    ];
    for (codes, outcome) in table {
        let after_output = if outcome == Invalid { Failed } else { outcome };
        for &code in codes {
            let number = i32::from(code);
            for (script, outcome) in [
                (format!("{number}|"), outcome),
                (format!("|{number}"), outcome),
                (format!("|a {number}"), after_output),
                (format!("|a . {number}"), after_output),
            ] {
                let pair = Pair::new().await;
                assert_eq!(pair.read(&script).await.1, code);
                assert_eq!(pair.outcomes().await, [outcome; 2], "{script}");
                let attribute = ("grpc_code".into(), format!("{code:?}").into());
                assert_eq!(pair.client.only().record().attributes, [attribute]);
            }
        }
    }
}

#[tokio::test]
async fn a_message_over_tonics_limit_is_the_fault_of_its_sender() {
    for (script, outcome) in [("|long".to_owned(), Failed), ("a".repeat(5 << 20), Invalid)] {
        let pair = Pair::new().await;
        assert_eq!(pair.read(&script).await.1, Code::OutOfRange);
        assert_eq!(pair.client.only().record().outcome, outcome);
    }
}

#[tokio::test]
async fn a_config_gives_a_status_its_outcome() {
    let mut pair = Pair::new().await;
    pair.client = Rig::toml("class.chat.completion_only = true\nstatuses.404 = 'failed'");
    assert_eq!(pair.read("5|").await.1, Code::NotFound);
    assert_eq!(pair.outcomes().await, [Invalid, Failed]);
}

#[tokio::test]
async fn hanging_up_before_the_stream_is_cancelled() {
    let pair = Pair::new().await;
    let call = tokio::spawn(pair.call("hang|"));
    pair.handler_has_begun().await;
    call.abort();
    assert_eq!(pair.outcomes().await, [Cancelled; 2]);
}

#[tokio::test]
async fn hanging_up_in_mid_stream_depends_on_the_finish_and_the_deadline() {
    let table = [
        ("|a b hang", DEADLINE_MILLIS - 101, Cancelled),
        // As a client does whose library enforces the deadline in mid-stream, unlike tonic's.
        ("|a b hang", DEADLINE_MILLIS - 100, TimedOut),
        ("|a . hang", DEADLINE_MILLIS, Completed),
    ];
    for (script, millis, outcome) in table {
        let pair = Pair::new().await;
        let mut words = pair.call(script).await.unwrap();
        assert_eq!(words.by_ref().take(2).count().await, 2);
        pair.wait(millis);
        drop(words);
        assert_eq!(pair.outcomes().await, [outcome; 2], "{script} {millis}");
    }
}

#[tokio::test]
async fn the_requests_deadline_before_the_stream_is_timed_out() {
    let pair = Pair::new().await;
    let call = tokio::spawn(pair.call("hang|"));
    pair.handler_has_begun().await;
    pair.wait(DEADLINE_MILLIS);
    pass_the_deadline().await;
    assert!(call.await.unwrap().is_err());
    assert_eq!(pair.outcomes().await, [TimedOut; 2]);
}

#[tokio::test]
async fn the_servers_own_deadline_is_timed_out() {
    let server = Server::builder().timeout(DEADLINE);
    let mut pair = Pair::with(server, |call| call.timeout(DEADLINE)).await;
    pair.adjust = |call| call;
    let call = tokio::spawn(pair.send(Request::new("hang|".into())));
    pair.handler_has_begun().await;
    pair.wait(DEADLINE_MILLIS);
    pass_the_deadline().await;
    assert!(call.await.unwrap().is_err());
    assert_eq!(pair.outcomes().await, [TimedOut; 2]);
}

#[tokio::test]
async fn a_panic_is_dropped_and_fails_the_client() {
    for script in ["panic|", "|a panic"] {
        let pair = Pair::new().await;
        assert_ne!(pair.read(script).await.1, Code::Ok);
        assert_eq!(pair.outcomes().await, [Dropped, Failed], "{script}");
    }
}

#[tokio::test]
async fn a_broken_connection_fails_the_client_and_cancels_the_handler() {
    let mut pair = Pair::new().await;
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = std::mem::replace(&mut pair.address, relay.local_addr().unwrap());
    let relay = tokio::spawn(async move {
        let mut near = relay.accept().await?.0;
        tokio::io::copy_bidirectional(&mut near, &mut TcpStream::connect(server).await?).await
    });
    let mut words = pair.call("|a hang").await.unwrap();
    words.next().await.unwrap().unwrap();
    relay.abort();
    words.next().await.unwrap().unwrap_err();
    assert_eq!(pair.outcomes().await, [Cancelled, Failed]);
}

#[tokio::test]
async fn a_refused_connection_fails() {
    let (mut pair, (_socket, address)) = (Pair::new().await, closed_port());
    pair.address = address;
    assert_eq!(pair.read("|a .").await.1, Code::Unavailable);
    assert_eq!(pair.client.only().record().outcome, Failed);
}

#[test]
fn a_deadline_is_read_in_every_unit_and_a_malformed_one_is_none() {
    let table = [
        ("1H", 3_600_000),
        ("2M", 120_000),
        ("3S", 3000),
        ("2000m", 2000),
        ("2000000u", 2000),
        ("50000000n", 50),
    ];
    let outcome_after = |header: &str, millis| {
        let rig = Rig::new(Slo::builder().completion_only().build().unwrap());
        let mut request = Request::new(());
        request
            .metadata_mut()
            .insert("grpc-timeout", header.parse().unwrap());
        let call = Call::new(rig.monitor.start(), &request);
        rig.wait(millis);
        assert!(
            call.track(follow("hang|".into()), observe)
                .now_or_never()
                .is_none()
        );
        rig.only().record().outcome
    };
    for (header, millis) in table {
        let outcomes = [millis / 2, millis].map(|millis| outcome_after(header, millis));
        assert_eq!(outcomes, [Cancelled, TimedOut], "{header}");
    }
    for header in ["", "S", "5", "5s", "-1S", "99999999999999999999H"] {
        assert_eq!(outcome_after(header, 10_000), Cancelled, "{header}");
    }
}

#[test]
fn a_call_takes_the_trace_of_its_one_traceparent() {
    const TRACEPARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    let mut request = Request::new(());
    for expected in [None, Some(&TRACEPARENT[3..35]), None] {
        let rig = Rig::new(Slo::builder().completion_only().build().unwrap());
        drop(Call::new(rig.monitor.start(), &request));
        assert_eq!(rig.only().record().trace_id.as_deref(), expected);
        let metadata = request.metadata_mut();
        metadata.append("traceparent", TRACEPARENT.parse().unwrap());
    }
}
