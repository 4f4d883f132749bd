//! Named spans of a request.

use goodput::{Class, Outcome};

use crate::rig::{Rig, chat, ms};

#[test]
fn guards_and_given_times_add_up_and_an_overlap_counts_once() {
    let rig = Rig::new(chat());
    let tracker = rig.monitor.start();
    let request = tracker.handle();
    let first = request.stage("retrieval");
    rig.wait(10);
    let second = request.stage("retrieval");
    rig.wait(20);
    drop(first);
    rig.wait(40);
    drop(second);
    rig.wait(500);
    request
        .add_stage("guardrail", ms(3))
        .add_stage("retrieval", ms(5));

    let stages = [("retrieval".into(), ms(75)), ("guardrail".into(), ms(3))];
    assert_eq!(tracker.finish(Outcome::Completed).record().stages, stages);
}

#[test]
fn a_request_that_ends_in_the_queue_shows_its_wait() {
    let rig = Rig::new(Class::new(chat()).stage("queue", ms(200)));
    let mut tracker = rig.monitor.start();
    let queued = tracker.handle().stage("queue");
    rig.wait(3000);
    tracker.abandon();
    rig.wait(1000);
    drop(queued);

    let done = rig.only();
    assert_eq!(done.record().stage("queue"), Some(ms(3000)));
    assert_eq!(&*done.diagnosis().unwrap().overruns[0].stage, "queue");
}

#[test]
fn an_overrun_causes_no_miss() {
    let tracker = Rig::new(Class::new(chat()).stage("queue", ms(200))).play(&[(1, 900)]);
    tracker.handle().add_stage("queue", ms(800));
    assert!(tracker.finish(Outcome::Completed).verdict().is_good());
}

#[test]
fn a_request_keeps_its_first_sixteen_stages() {
    let tracker = Rig::new(chat()).monitor.start();
    for stage in 0..40 {
        drop(
            tracker
                .handle()
                .add_stage(&stage.to_string(), ms(1))
                .stage(&stage.to_string()),
        );
    }
    let done = tracker.finish(Outcome::Failed);
    assert_eq!(
        (done.record().stages.len(), done.record().stage("15")),
        (16, Some(ms(1)))
    );
}
