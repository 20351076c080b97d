//! How the guest's files differ from its image.

use indicatif::HumanCount;
use microagent_journal::Origin;
use microagent_supervisor::describe;

use super::html::{Html, html};
use super::parts::{
    Column, Tone, badge, count, note, shortened, size, table, time, toned, warning,
};
use crate::{COVERED_FILES_NOTE, Change, ChangeKind, Changes, Dossier, WRITE_BACK_NOTE, Workspace};

/// Of each kind, so that a tree of new files hides no deletion.
const MAX_ROWS: usize = 1000;
const MAX_DAMAGES: usize = 20;
const COLUMNS: [Column; 7] = [
    Column::Text("Change"),
    Column::Text("Path"),
    Column::Text("Type"),
    Column::Text("Mode"),
    Column::Text("Owner"),
    Column::Figure("Size"),
    Column::Text("Modified (UTC)"),
];

pub fn render(workspace: &Workspace, dossier: &Dossier) -> Html {
    let was_live = dossier.containment.as_ref().is_some_and(|it| it.warrant.state_before.is_live());
    match workspace.custody().and_then(|custody| custody.changes()) {
        Ok(changes) => describe_changes(&changes, was_live),
        Err(error) => warning(format!("the disk cannot be read: {}", describe(&error))),
    }
}

fn describe_changes(changes: &Changes, was_live: bool) -> Html {
    let Changes { listed, added, changed, deleted, .. } = changes;
    let shown: Vec<_> = [ChangeKind::Deleted, ChangeKind::Changed, ChangeKind::Added]
        .into_iter()
        .flat_map(|kind| listed.iter().filter(move |it| it.change == kind).take(MAX_ROWS))
        .collect();
    let left_out = match (added + changed + deleted).saturating_sub(shown.len() as u64) {
        0 => Html::default(),
        rest => note(format!(
            "The table has the first {} of each kind, by path, and leaves out {}.",
            HumanCount(MAX_ROWS as u64),
            count(rest, "path")
        )),
    };
    let rows: Html = shown.into_iter().map(row).collect();
    html!(
        "<p>{} deleted, {} changed and {} added, against the image.</p>\n\
         <p class=\"note\">{} The host read the disk, but its names, owners and times are as the \
         guest wrote them.{} {}.</p>\n{}{}{}",
        HumanCount(*deleted),
        HumanCount(*changed),
        HumanCount(*added),
        badge(Origin::Guest),
        if was_live { format!(" Note that {WRITE_BACK_NOTE}.") } else { String::new() },
        COVERED_FILES_NOTE,
        damage(changes),
        left_out,
        if rows.is_empty() { rows } else { table(&COLUMNS, rows) }
    )
}

fn damage(Changes { damage, .. }: &Changes) -> Html {
    let named = damage.listed.iter().take(MAX_DAMAGES);
    let rest = damage.total.saturating_sub(named.len() as u64);
    let named = named.map(|it| shortened(&format!("{} cannot be read: {}", it.path, it.why)));
    let rest = (rest > 0).then(|| format!("the disk is damaged in {}", count(rest, "more place")));
    named.chain(rest).map(warning).collect()
}

fn row(change: &Change) -> Html {
    let tone = if change.change == ChangeKind::Deleted { Tone::Bad } else { Tone::Plain };
    let differences: Vec<_> = change.differences.iter().map(ToString::to_string).collect();
    let target = change.facts().and_then(|facts| facts.target.as_ref());
    let facts = change.facts().map(|facts| {
        html!(
            "<td>{}</td><td>{}</td><td>{}:{}</td><td class=\"figure\">{}</td><td>{}</td>",
            facts.kind,
            facts.mode,
            facts.uid,
            facts.gid,
            size(facts.size),
            time(facts.modified)
        )
    });
    html!(
        "<tr><td>{}<small>{}</small></td><td class=\"text\">{}<small>{}</small></td>{}</tr>\n",
        toned(tone, change.change),
        differences.join(", "),
        shortened(&change.path.to_string()),
        target.map(|target| shortened(&format!("→ {target}"))).unwrap_or_default(),
        facts.unwrap_or_else(|| html!("<td colspan=\"5\"></td>"))
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::custody::fixture::change;

    #[test]
    fn the_table_has_1000_paths_of_each_kind_and_counts_the_rest() {
        for added in [1000, 1001] {
            let listed = [vec![change("added"); added], vec![change("deleted"); 1000]].concat();
            let changes =
                Changes { listed, added: added as u64, deleted: 1000, ..Changes::default() };
            let page = describe_changes(&changes, false).into_string();
            assert_eq!([">added<", ">deleted<"].map(|it| page.matches(it).count()), [1000; 2]);
            assert_eq!(page.contains("and leaves out 1 path."), added > 1000);
        }
    }
}
