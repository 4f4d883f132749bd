//! Sends a request again if it met a kept connection that the server had already closed.
//!
//! Over HTTPS, a connection is used again if it has been idle for less than 2 s. If one breaks
//! within a second and before the response's headers, the request is sent once more. Its record then
//! has `"retries":1`, and its times include both tries.

use std::error::Error;
use std::time::Duration;

use goodput::RequestHandle;
use reqwest::{Client, RequestBuilder, Response};
use tokio::time::Instant;

/// A connection that the server had closed shows that within this time.
const STALE_CONNECTION: Duration = Duration::from_secs(1);

/// A connection that breaks at once may be stale, which is no failure of the request. So that is
/// sent once more through `fresh_client`, and its record shows the retry.
pub async fn send(
    request: RequestBuilder,
    fresh_client: Option<&Client>,
    handle: &RequestHandle,
) -> reqwest::Result<Response> {
    let (client, request) = request.build_split();
    let request = request?;
    let second_try = fresh_client.and_then(|client| Some((client, request.try_clone()?)));
    let began = Instant::now();
    match (client.execute(request).await, second_try) {
        (Err(error), Some((client, request)))
            if is_hang_up(&error) && began.elapsed() < STALE_CONNECTION =>
        {
            handle.add_retry();
            client.execute(request).await
        }
        (sent, _) => sent,
    }
}

/// An answer that cannot be parsed is still an answer, so the server has the request.
fn is_hang_up(error: &reqwest::Error) -> bool {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    let was_answered = causes.any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_parse));
    !error.is_connect() && !was_answered
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use goodput::{Monitor, Outcome, Slo};
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    const WHOLE: &str = "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";

    /// Gives the replies in turn, and hangs up after any that is not whole.
    async fn serve(listener: TcpListener, replies: Arc<Mutex<Vec<&str>>>) {
        while let Ok((socket, _)) = listener.accept().await {
            let mut lines = BufReader::new(socket).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                if line.is_empty() {
                    let reply = replies.lock().unwrap().remove(0);
                    lines.get_mut().write_all(reply.as_bytes()).await.unwrap();
                    if reply != WHOLE {
                        break;
                    }
                }
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_request_that_got_no_answer_is_sent_again_and_only_once() {
        #[allow(deprecated, reason = "ring is far lighter to build than its successor")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // With no timer to jump to, the paused clock stands still.
        let builder = || Client::builder().no_proxy().pool_idle_timeout(None);
        let client = || builder().tls_certs_only([]).build().unwrap();
        let monitor = Monitor::new(Slo::builder().ttft(STALE_CONNECTION).build().unwrap()).unwrap();
        for (replies, has_response, tries) in [
            (["", WHOLE], true, 2),
            (["", ""], false, 2),
            (["SSH-2.0\r\n", WHOLE], false, 1),
            (
                ["HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n", WHOLE],
                true,
                1,
            ),
        ] {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            let unsent = Arc::new(Mutex::new([&[WHOLE], &replies[..], &[WHOLE]].concat()));
            tokio::spawn(serve(listener, Arc::clone(&unsent)));
            let kept = client();
            kept.get(&url).send().await.unwrap();

            let mut tracker = monitor.start();
            let handle = tracker.handle().clone();
            let sent = send(kept.post(&url), Some(&client()), &handle).await;
            tracker.end(Outcome::Failed);
            assert_eq!(sent.is_ok(), has_response, "{replies:?}");
            assert_eq!(3 - unsent.lock().unwrap().len(), tries, "{replies:?}");
            let retries = handle.settled().unwrap().record().retries;
            assert_eq!(retries as usize, tries - 1, "{replies:?}");
        }
    }
}
