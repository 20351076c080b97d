//! What the Go program of the same name has and this one does not. A script that was written for
//! that one learns so, instead of being told that it made a typing error.

use clap::error::{ContextKind, ContextValue, ErrorKind};

const VERBS: &str = "apply check contract host init list policy prune resize rootfs verify";

const FLAGS: &str = "--acknowledge-capability-risk --allow-guest-setuid --arch --bundle \
    --broker-capture --channel --debugfs --dedicated --disk --forensic --guest-init --headroom-mib \
    --install --keep-files --mediation --mediation-optional --mke2fs --out --request-json \
    --result-port --role --rootfs --serial-log-bytes --summary --token --uninstall --vsock";

const FLAG_FAMILY: &str = "--model-";

/// The verb or flag that `error` is about, after the verbs that lead to it, if it is one of those.
pub fn named_in(error: &clap::Error) -> Option<String> {
    let (context, known) = match error.kind() {
        ErrorKind::InvalidSubcommand => (ContextKind::InvalidSubcommand, VERBS),
        ErrorKind::UnknownArgument => (ContextKind::InvalidArg, FLAGS),
        _ => return None,
    };
    let ContextValue::String(word) = error.get(context)? else { return None };
    let usage = error.get(ContextKind::Usage).map(ToString::to_string).unwrap_or_default();
    let phrase = verbs_in(&usage).chain([word.as_str()]).collect::<Vec<_>>().join(" ");
    let is_known = known.split(' ').any(|it| it == word) || word.starts_with(FLAG_FAMILY);
    is_known.then_some(phrase)
}

/// Clap tells how far it came only in words such as `Usage: microagent kernel [OPTIONS] <COMMAND>`.
fn verbs_in(usage: &str) -> impl Iterator<Item = &str> {
    usage.split_whitespace().skip(2).take_while(|word| word.starts_with(char::is_lowercase))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::Cli;

    #[test]
    fn what_is_missing_is_named_with_its_verbs() {
        for (call, expected) in [
            ("--json apply", Some("apply")),
            ("kernel list", Some("kernel list")),
            ("--state-dir list volume resize v", Some("volume resize")),
            ("kernel install --from f --version 6", None),
            ("start w --wait --model=m", None),
            ("start --model-runner custom w", Some("start --model-runner")),
            ("run --arch arm64 image", Some("run --arch")),
            ("status w --model m", None),
            ("kernel lsit", None),
        ] {
            let words = ["microagent"].into_iter().chain(call.split(' '));
            let error = Cli::deferred().try_get_matches_from(words).unwrap_err();
            assert_eq!(named_in(&error).as_deref(), expected, "{call}");
        }
    }
}
