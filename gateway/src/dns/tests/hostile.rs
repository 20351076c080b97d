use hickory_proto::op::{Edns, Message};
use hickory_proto::rr::rdata::{MX, TXT};
use hickory_proto::rr::{RData, RecordType};
use microagent_journal::access::Access;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::mock::{Mock, address, alias, record, reply};
use super::{Gateway, addresses, locked_to, query};
use crate::dns::absolute;
use crate::testing::seeded;

type Damage = (Vec<(Index, u8)>, Option<Index>);

fn run(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test);
}

fn damage() -> impl Strategy<Value = Damage> {
    let byte = prop_oneof![any::<u8>(), 0..66u8, select(vec![b'.', b'\\', 0xc0, 12])];
    (vec((any::<Index>(), byte), 0..5), prop::option::weighted(0.2, any::<Index>()))
}

fn damaged(message: &Message, (changes, cut): &Damage) -> Vec<u8> {
    let mut bytes = message.to_vec().unwrap();
    for (at, byte) in changes {
        *at.get_mut(&mut bytes) = *byte;
    }
    bytes.truncate(cut.map_or(usize::MAX, |at| at.index(bytes.len())));
    bytes
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_query_is_judged_and_none_slips_past_a_locked_allowlist(damages in vec(damage(), 20)) {
        run(async {
            let mock = Mock::with(vec![address("www.a.test", "192.0.2.1")]).await;
            let mut gateway = Gateway::new(locked_to(".a.test"), &mock.host());
            let mut sound = query("www.a.test", RecordType::A);
            sound.set_edns(Edns::new());
            for damage in &damages {
                let reply = gateway.service.answer(&damaged(&sound, damage)).await;
                assert!(reply.is_none_or(|reply| Message::from_vec(&reply).is_ok()));
                let records = gateway.records().await;
                assert!(matches!(records[..], [Access::Deny(_)] | [Access::Allow(_), Access::Close(_)]));
                assert!(records[0].to_string().bytes().all(|byte| matches!(byte, b' '..=b'~')));
            }
            let allowed = absolute("a.test").unwrap();
            assert!(mock.queries().iter().all(|query| allowed.zone_of(&query.queries[0].name)));
        });
    }

    #[test]
    fn whatever_a_resolver_says_the_guest_gets_only_what_it_asked_for(
        damage in damage(),
        kind in select(vec![RecordType::A, RecordType::AAAA, RecordType::MX, RecordType::TXT]),
    ) {
        run(async {
            let mock = Mock::new(move |query, _| {
                let sound = reply(query, vec![
                    alias("a.test", "b.test"),
                    address("b.test", "192.0.2.1"),
                    address("b.test", "2001:db8::1"),
                    record("b.test", RData::MX(MX::new(1, absolute("mail.test").unwrap()))),
                    record("b.test", RData::TXT(TXT::try_new([*b"hello"].into_iter()).unwrap())),
                ]);
                // The second spares the wait for a reply if the first is ignored.
                vec![damaged(&sound, &damage), sound.to_vec().unwrap()]
            })
            .await;
            let mut gateway = Gateway::new(locked_to("a.test"), &mock.host());
            let reply = gateway.ask("a.test", kind).await;
            let asked = (&reply.queries[0].name, kind);
            assert!(reply.answers.iter().all(|it| (&it.name, it.record_type()) == asked));
            let given = addresses(&reply);
            assert!(given.iter().all(|it| gateway.bindings.names_of(*it) == ["a.test"]));
            assert!(matches!(&gateway.records().await[1], Access::Close(it) if it.answers == given));
        });
    }
}
