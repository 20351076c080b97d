//! Messages to `serve mcp`.

use serde_json::{Value, json};

use super::capped;
use crate::support::Host;

#[test]
fn a_message_past_a_limit_is_refused_and_the_session_goes_on() {
    let session = r#"
        begin() { printf '{"jsonrpc":"2.0","id":%s,"method":"%s","params":{' "$1" "$2"; }
        call() {
            begin "$1" tools/call; printf '"name":"workspace.list","arguments":{"x":'
            "${@:2}"; echo '}}}'
        }
        text() { printf '"'; "$@"; printf '"'; }
        list() { printf '['; copies "$1" "$2,"; printf '0]'; }
        {
            begin 0 initialize
            echo '"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"","version":""}}}'
            call 1 text letters 200M
            call 2 list 2000000 0
            call 3 list 500000 '{"":0}'
            call 4 text copies 1000000 '[,{'
            call 5 list 250000 0
            begin 6 ping; echo '}}'
            printf '{"jsonrpc":"2.0","method":"notifications/progress","params":'; list 500000 0; echo '}'
            printf '{"jsonrpc":"2.0","method":"ping","id":'; list 500000 '{"":0}'; echo '}'
            printf '{"params":'; list 500000 0; echo ',"jsonrpc":"2.0","method":"ping","id":7}'
        } | microagent serve mcp"#;
    let output = capped(&Host::new(), session).ok();
    let mut answers: Vec<Value> =
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    answers.sort_by_key(|answer| answer["id"].as_u64());
    let codes: Value = answers.iter().map(|answer| answer["error"]["code"].clone()).collect();
    // Punctuation within a string costs nothing, so calls 4 and 5 reach their tool. A message
    // without a usable ID gets no answer.
    assert_eq!(codes, json!([null, -32600, -32600, -32600, null, null, null, -32600]), "{output}");
    assert_eq!(answers[2]["error"]["message"], "the message has too many levels or values");
}
