use super::success_if;
use crate::cli::failure::Outcome;
use crate::cli::globals::Context;

pub fn collect_garbage(context: &Context) -> Outcome {
    let collected = context.microagent.gc()?;
    context.console.print(&collected, || {
        let reaped = collected
            .reaped
            .iter()
            .map(|it| format!("{}: was {}, and its supervisor is gone", it.name, it.was));
        let failed = collected
            .failed
            .iter()
            .map(|it| format!("{}: {}", it.name, it.error.as_deref().unwrap_or_default()));
        let totals = format!(
            "checked {} workspaces; removed {} expired journals and {} stale templates",
            collected.checked, collected.expired_journals, collected.stale_templates
        );
        reaped.chain(failed).chain([totals]).collect()
    })?;
    success_if(collected.failed.is_empty())
}
