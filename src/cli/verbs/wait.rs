use std::sync::{Arc, mpsc};
use std::time::Duration;

use clap::Args;

use super::success_if;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::globals::Context;
use crate::cli::progress::Meter;
use crate::cli::shape::Target;
use crate::cli::signals::on_interrupt;
use crate::{Error, WaitOptions, Workspace, parse_duration};

#[derive(Debug, Args)]
pub struct Wait {
    #[command(flatten)]
    target: Target,
    /// Give up after this long, such as 30s or 1h30m; 0 waits for ever
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "0", allow_hyphen_values = true)]
    timeout: Duration,
    /// The longest gap between checks; the end of a run is noticed at once
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "1s", allow_hyphen_values = true)]
    interval: Duration,
}

impl Wait {
    pub fn carry_out(self, context: &Context) -> Outcome {
        if self.interval.is_zero() {
            return Err(Failure::RejectedValue("--interval must be longer than zero".into()));
        }
        let options =
            WaitOptions { interval: self.interval, ..WaitOptions::within(Some(self.timeout)) };
        until_ended(context, context.workspace(&self.target.name()?)?, options)
    }
}

pub fn until_ended(context: &Context, workspace: Workspace, options: WaitOptions) -> Outcome {
    let (finish, finished) = mpsc::channel();
    let interrupt = finish.clone();
    on_interrupt(move || drop(interrupt.send(Err(Error::Interrupted))))?;
    let meter = Arc::new(context.meter());
    let (shown, is_shown) = (Arc::downgrade(&meter), !matches!(*meter, Meter::Off));
    std::thread::spawn(move || {
        let show = |state| {
            drop(
                shown
                    .upgrade()
                    .inspect(|meter| meter.state(&format!("{}: {state}", workspace.name()))),
            )
        };
        finish.send(if is_shown {
            workspace.wait_reporting(options, show)
        } else {
            workspace.wait(options)
        })
    });
    let waited = finished.recv().unwrap_or(Err(Error::Interrupted))?;
    drop(meter);
    context.console.print(&waited, || vec![waited.state])?;
    success_if(waited.ok)
}
