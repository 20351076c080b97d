//! Each limit of a guest's query, at its value and one past it.

use microagent_journal::agent::Links;

use super::*;

const MIB: usize = 1 << 20;

impl Journal {
    /// Adds the first hook of a check, or one that `cause` led to, as a line of just this length.
    fn hook_of(&mut self, bytes: usize, cause: Option<Links>) -> Links {
        let step = |padding| {
            let first = hook(&"x".repeat(padding));
            cause.map_or(first.clone(), |cause| cause.cause(first.event))
        };
        let (mut padding, before) = (bytes, self.writer.bytes().unwrap());
        let last = microagent_journal::Backwards::new(self.file.as_file()).unwrap().next();
        let last = last.unwrap().unwrap();
        // A time is written without its trailing zeros, so a line's length is known only afterwards.
        loop {
            let step = step(padding);
            self.steps([step.clone()]);
            let written = usize::try_from(self.writer.bytes().unwrap() - before).unwrap();
            if written == bytes {
                return step.links;
            }
            padding = padding + bytes - written;
            self.file.as_file().set_len(before).unwrap();
            let file = File::options().append(true).open(&self.file).unwrap();
            self.writer = Writer::resume(file, last.clone());
        }
    }
}

#[tokio::test]
async fn a_page_ends_with_the_record_that_takes_it_past_2_mib() {
    for (excess, shown) in [(0, 3), (1, 2)] {
        let mut journal = Journal::new();
        for bytes in [2000, MIB, MIB + excess] {
            journal.hook_of(bytes, None);
        }
        let page = journal.json("events").await;
        assert_eq!(
            (column(&page, "id").len(), page["next_cursor"].is_null()),
            (shown, excess == 0)
        );
    }
}

#[tokio::test]
async fn a_trace_ends_with_the_record_that_takes_it_past_8_mib() {
    for (excess, shown) in [(0, 5), (1, 4)] {
        let mut journal = Journal::new();
        let first = journal.hook_of(2 * MIB + excess, None);
        for bytes in [2 * MIB, 2 * MIB, 2 * MIB, 2000] {
            journal.hook_of(bytes, Some(first));
        }
        let Answer { code, stdout, stderr } = journal.ask(&format!("trace {}", first.id)).await;
        assert_eq!((code, stdout.matches("hook_received").count()), (0, shown));
        assert_eq!(stderr.contains("cut short"), excess > 0, "{stderr}");
    }
}

#[tokio::test]
async fn a_guest_may_give_64_arguments_of_16_kib_in_all() {
    let journal = Journal::new();
    let many = |count: usize| format!("events{}", " --type=rule".repeat(count - 1));
    let long = |bytes: usize| format!("events --workspace {}", "x".repeat(bytes - 17));
    for [at, past] in [[64, 65].map(many), [16 << 10, (16 << 10) + 1].map(long)] {
        assert_eq!(journal.ask(&at).await.code, 0);
        let Answer { code, stderr, .. } = journal.ask(&past).await;
        assert!(code == 2 && stderr.contains("64 arguments, of 16384 bytes"), "{stderr}");
    }
}

#[test]
fn output_past_24_mib_is_refused_whole() {
    for (bytes, code, printed) in [(24 * MIB, 0, 24 * MIB), (24 * MIB + 1, 1, 0)] {
        let mut reply = Reply::new(Format::Text);
        let outcome = reply.line(&"x".repeat(bytes - 1));
        let answer = reply.finish(outcome);
        assert_eq!((answer.code, answer.stdout.len()), (code, printed));
    }
}
