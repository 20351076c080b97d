//! Plays a guest and its operators, on a clock that moves only when a test lets it.

use std::fs::File;

use microagent_journal::{Initiator, Launch, Operation, Reason, StartMethod};
use microagent_wire::{
    Decoder, Flow, MAX_CHUNK, Message, StartFailure, StartFailureKind, Stream, encode,
};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;

use super::*;
use crate::capture::Pieces;
use crate::link;
use crate::machine::{Ending, MachineError};
use crate::requests::{Refusal, Reply, Verb};
use crate::run::streams::Outputs;
use crate::run::testing::recorder_in;
use crate::run::verdict::{Facts, Verdict};

/// The test speaks for its guest.
struct Hollow;

impl Machine for Hollow {
    fn resume(&mut self) -> Result<(), MachineError> {
        Ok(())
    }

    fn pause(&mut self) -> Result<(), MachineError> {
        Ok(())
    }

    fn save(&mut self, _: File) -> Result<(), MachineError> {
        unreachable!("only a template is saved")
    }

    fn capture(&mut self) -> Pieces<'_> {
        unreachable!("no guest here freezes")
    }

    fn evidence(&mut self) -> Pieces<'_> {
        unreachable!("no quarantine is held")
    }

    fn stop(self: Box<Self>) -> Ending {
        Ending::Stopped
    }
}

struct Scene {
    guest: UnixStream,
    decoder: Decoder<HostMessage>,
    launcher: UnixStream,
    orders: mpsc::Sender<(Order, Caller)>,
    /// The clock stands still while a blocking task waits for this to be dropped.
    brake: Option<std::sync::mpsc::Sender<()>>,
}

impl Scene {
    async fn say(&mut self, message: GuestMessage) {
        self.guest.write_all(&encode(&message).unwrap()).await.unwrap();
    }

    async fn hear(&mut self) -> HostMessage {
        loop {
            match self.decoder.take().unwrap() {
                Some(message) => return message,
                None => self.decoder.feed(&[self.guest.read_u8().await.unwrap()]),
            }
        }
    }

    async fn stage(&mut self) {
        assert!(matches!(self.hear().await, HostMessage::Begin { .. }));
        self.say(GuestMessage::Staged).await;
        assert_eq!(self.launcher.read_u8().await.unwrap(), Cue::Staged as u8);
    }

    async fn launch(&mut self) {
        self.stage().await;
        self.ask(Verb::Launch(Ok(()))).await.unwrap();
        assert_eq!(self.hear().await, HostMessage::Launch(Ok(())));
    }

    async fn start(&mut self) {
        self.launch().await;
        self.say(GuestMessage::Started).await;
        assert_eq!(self.launcher.read_u8().await.unwrap(), Cue::Up as u8);
    }

    async fn order(&mut self, verb: Verb) -> UnixStream {
        let (caller, socket) = Caller::pair();
        self.orders.send((Order { verb, request: request() }, caller)).await.unwrap();
        socket
    }

    async fn ask(&mut self, verb: Verb) -> Reply {
        reply_on(&mut self.order(verb).await).await
    }

    async fn power_off(&mut self) {
        self.guest.shutdown().await.unwrap();
    }
}

fn request() -> Request {
    Request::new(Initiator::Supervisor, None)
}

async fn reply_on(socket: &mut UnixStream) -> Reply {
    let mut line = Vec::new();
    while line.last() != Some(&b'\n') {
        line.push(socket.read_u8().await.unwrap());
    }
    serde_json::from_slice(&line).unwrap()
}

fn terms(limits: Limits) -> Terms {
    let job = Job {
        hostname: "w".into(),
        workload: None,
        stop_signal: libc::SIGTERM,
        awaits_launch: true,
        volumes: Vec::new(),
        surroundings: Default::default(),
    };
    let confinement = Confinement {
        seccomp: false,
        landlock_abi: None,
        capabilities_dropped: false,
        bounding_set_dropped: false,
        no_new_privs: false,
        namespaces: Vec::new(),
        allow_unconfined: true,
    };
    Terms {
        job,
        limits,
        time_scale: TimeScale::default(),
        is_restored: true,
        continues: false,
        confinement,
        gateway: None,
        request: request(),
    }
}

/// After `script`, time passes until the run ends. Gives its verdict, and how many seconds it took.
async fn play(limits: Limits, script: impl AsyncFnOnce(&mut Scene)) -> (Verdict, u64) {
    let (brake, released) = std::sync::mpsc::channel();
    tokio::task::spawn_blocking(move || released.recv());
    let (folder, began) = (TempDir::new().unwrap(), Instant::now());
    let recorder = recorder_in(folder.path());
    let starting = Event::Starting(Launch {
        method: StartMethod::Cold,
        allow_unconfined: true,
        time_scale: TimeScale::default(),
        lease_seconds: 0,
        host_limits: None,
    });
    recorder.append(Entry::new(starting, "", &request())).await.unwrap();

    let [(control, guest), (to_launcher, launcher)] = [(); 2].map(|()| UnixStream::pair().unwrap());
    let (to_guest, from_guest) = link::open(control);
    let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
    let (mut streams, stdin) = Streams::new(Outputs { stdout, stderr }, None, &to_guest).unwrap();
    let (orders, mut queued_orders) = mpsc::channel(1);
    let parties = Parties {
        machine: &mut Hollow,
        recorder: &recorder,
        streams: &mut streams,
        tasks: &mut Tasks::new(to_guest.clone()),
        to_guest,
        from_guest,
        orders: &mut queued_orders,
        launcher: to_launcher,
        keeper: &mut None,
    };
    let mut scene =
        Scene { guest, decoder: Decoder::default(), launcher, orders, brake: Some(brake) };
    let acting = async {
        script(&mut scene).await;
        scene.brake = None;
    };
    let ((Heard { cause, outcome, .. }, fault), ()) =
        tokio::join!(Conversation::new(parties, terms(limits), stdin).hold(), acting);
    (Facts { cause, outcome, machine: Ending::Stopped, fault }.into(), began.elapsed().as_secs())
}

#[track_caller]
fn assert_no_result(verdict: &Verdict, expected: Reason, words: &str) {
    let is_so = matches!(verdict, Verdict::NoResult { reason, detail } if *reason == expected && detail.contains(words));
    assert!(is_so, "{verdict:?}");
}

fn never_ran(diagnosis: String) -> GuestMessage {
    let kind = StartFailureKind::Environment;
    GuestMessage::Finished(Outcome::NeverRan(StartFailure { kind, diagnosis }))
}

#[tokio::test(start_paused = true)]
async fn a_guest_has_120_seconds_to_come_up() {
    let (verdict, seconds) = play(Limits::default(), async |_| {}).await;
    assert_no_result(&verdict, Reason::StartError, "did not come up");
    assert_eq!(seconds, 120);
}

#[tokio::test(start_paused = true)]
async fn a_halt_gives_the_workload_10_seconds_and_the_guest_20_more() {
    let (verdict, seconds) = play(Limits::default(), async |scene| {
        scene.start().await;
        scene.ask(Verb::Halt).await.unwrap();
        let shutdown = HostMessage::Shutdown { grace: Duration::from_secs(10) };
        while scene.hear().await != shutdown {}
    })
    .await;
    assert_no_result(&verdict, Reason::Halted, "did not shut down in time");
    assert_eq!(seconds, 30);
}

#[tokio::test(start_paused = true)]
async fn a_deaf_guest_is_stopped_20_seconds_after_its_timeout_or_its_ttl() {
    let limit = Some(Duration::from_secs(300));
    for (timeout, lease, flag) in [(limit, None, "--timeout"), (None, limit, "--ttl")] {
        let (verdict, seconds) = play(Limits { timeout, lease }, Scene::start).await;
        assert_no_result(&verdict, Reason::Timeout, flag);
        assert_eq!(seconds, 320);
    }
}

#[tokio::test(start_paused = true)]
async fn a_guest_has_20_seconds_to_answer_a_snapshot_and_then_runs_on() {
    let (_, seconds) = play(Limits::default(), async |scene| {
        scene.start().await;
        let snapshot = Operation::Snapshot { tag: "t".into(), secrets_acknowledged: false };
        let mut caller = scene.order(Verb::Snapshot(snapshot)).await;
        while !matches!(scene.hear().await, HostMessage::Freeze(_)) {}
        scene.brake = None;
        assert_eq!(reply_on(&mut caller).await, Err(Refusal::GuestSilent));
        while scene.hear().await != HostMessage::Thaw {}
        scene.power_off().await;
    })
    .await;
    assert_eq!(seconds, 20);
}

#[tokio::test(start_paused = true)]
async fn a_guest_whose_launch_was_called_off_cannot_start_anyway() {
    for verb in [Verb::Halt, Verb::Launch(Err("its set-up failed".into()))] {
        let (verdict, _) = play(Limits::default(), async |scene| {
            scene.stage().await;
            scene.ask(verb).await.unwrap();
            assert!(matches!(scene.hear().await, HostMessage::Launch(Err(_))));
            scene.say(GuestMessage::Started).await;
            scene.power_off().await;
        })
        .await;
        assert_no_result(&verdict, Reason::GuestPanic, "out of turn");
    }
}

#[tokio::test(start_paused = true)]
async fn why_a_workload_never_ran_is_cut_after_2000_characters() {
    for length in [2000, 2001] {
        let (verdict, _) = play(Limits::default(), async |scene| {
            scene.stage().await;
            scene.ask(Verb::Halt).await.unwrap();
            scene.say(never_ran("é".repeat(length))).await;
            scene.power_off().await;
        })
        .await;
        let Verdict::Delivered { start_error, .. } = verdict else { panic!("{verdict:?}") };
        assert_eq!(start_error, Some("é".repeat(2000)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_over_64_kib_ends_the_run() {
    let send = async |frame: &[u8]| {
        let script = async |scene: &mut Scene| {
            scene.launch().await;
            scene.guest.write_all(frame).await.unwrap();
            scene.power_off().await;
        };
        play(Limits::default(), script).await.0
    };
    // Three tags and the text's length take six bytes.
    let largest = encode(&never_ran("x".repeat(GuestMessage::MAX_FRAME_BYTES - 6))).unwrap();
    assert_eq!(largest[..4], 65_536_u32.to_le_bytes());
    assert!(matches!(send(&largest).await, Verdict::Delivered { reason: Reason::StartError, .. }));
    assert_no_result(&send(&65_537_u32.to_le_bytes()).await, Reason::GuestPanic, "over the limit");
}

#[tokio::test(start_paused = true)]
async fn a_chunk_larger_than_one_credit_ends_the_run() {
    for task in [TaskId::WORKLOAD, TaskId(1)] {
        for (bytes, end) in [(MAX_CHUNK, "did not shut down"), (MAX_CHUNK + 1, "its credit")] {
            let (verdict, _) = play(Limits::default(), async |scene| {
                scene.start().await;
                let chunk = FromTask::Flow(Stream::Stdout, Flow::Data(vec![0; bytes]));
                scene.say(GuestMessage::Task(task, chunk)).await;
                scene.power_off().await;
            })
            .await;
            assert_no_result(&verdict, Reason::GuestPanic, end);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_past_128_is_refused_until_another_has_ended() {
    play(Limits::default(), async |scene| {
        scene.start().await;
        let mut callers = Vec::new();
        for _ in 0..128 {
            let mut caller = scene.order(Verb::Task(None)).await;
            reply_on(&mut caller).await.unwrap();
            callers.push(caller);
        }
        assert_eq!(scene.ask(Verb::Task(None)).await, Err(Refusal::TooManyTasks));

        scene.say(GuestMessage::Task(TaskId(1), FromTask::Ended(Outcome::Exited(0)))).await;
        callers[0].read_to_end(&mut Vec::new()).await.unwrap();
        assert_eq!(scene.ask(Verb::Task(None)).await, Ok(()));
        scene.power_off().await;
    })
    .await;
}
