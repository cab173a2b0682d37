//! `headroom snapshot`: what Headroom reads from a cluster, in one file that is safe to pass on.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use headroom_cluster::dump::Dump;
use headroom_cluster::escape;
use headroom_cluster::inquiry::{Excerpter, counted, kinds_that_name_drivers};
use headroom_cluster::scheduler;
use serde_json::{Value, json};

use super::output::{inert_yaml, print, tell};
use super::progress;
use super::source::{self, Objects, Pods};

/// Write what Headroom reads from a cluster to one file for a bug report, with nothing secret in it
#[derive(clap::Args)]
#[command(mut_arg("url", |flag| flag.help("Not possible here: the service keeps figures, not objects")))]
#[command(mut_arg("release", |flag| flag.hide(true)))]
pub struct Args {
    /// Where to write it [default: standard output]
    file: Option<PathBuf>,
    /// The format [default: yaml if FILE ends in .yaml or .yml, else json]
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    source: source::Args,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Format {
    Json,
    Yaml,
}

pub async fn run(args: Args) -> Result<()> {
    ensure!(
        !args.source.asks_service(),
        "the service keeps figures and not objects, so it cannot give a snapshot; leave out --url to read the cluster, and add `headroom pools --url URL -o json` for its holds"
    );
    let take = async {
        let objects = args.source.without_release().read(Pods::All, &Dump::default()).await?;
        progress::step("cutting the objects down");
        anyhow::Ok((items(&objects)?, objects.notes))
    };
    let (items, notes) = progress::during(take).await?;
    notes.iter().for_each(|note| tell(note));
    let count = items.iter().filter(|item| item.get("items").is_none()).count();

    let file = args.file.filter(|file| file != Path::new("-"));
    let named_yaml = file.as_deref().and_then(Path::extension).is_some_and(|it| it == "yaml" || it == "yml");
    let text = match args.output.unwrap_or(if named_yaml { Format::Yaml } else { Format::Json }) {
        Format::Yaml => inert_yaml(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?,
        Format::Json => {
            // One object on each line, for grep and diff.
            let lines: Vec<String> =
                items.iter().map(|item| escape::json(&item.to_string()).into_owned()).collect();
            format!("{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{}\n]}}\n", lines.join(",\n"))
        }
    };
    let Some(file) = file else { return print(&text) };
    std::fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))?;
    tell(&format!(
        "wrote {} to {}; it holds names, labels, sizes and scheduling rules, and no Secret, image, command or environment",
        counted(count, "object"),
        file.display()
    ));
    Ok(())
}

fn items(Objects { dump, drivers, .. }: &Objects) -> Result<Vec<Value>> {
    let mut kinds = drivers.kinds();
    for kind in kinds_that_name_drivers().into_iter().chain(scheduler::kinds()) {
        if !kinds.iter().any(|known| known.resource() == kind.resource()) {
            kinds.push(kind);
        }
    }
    let mut items = Vec::new();
    for kind in kinds.into_iter().filter(|kind| dump.has(kind)) {
        let (before, excerpter) = (items.len(), Excerpter::new(kind));
        for object in dump.objects.iter().filter(|object| object.is(kind)) {
            items.extend(excerpter.cut(object).map_err(|why| anyhow!("cannot read a {}: {why}", kind.name))?);
        }
        // That a kind exists matters even if it has no objects.
        if items.len() == before {
            items.push(
                json!({"apiVersion": kind.api_version(), "kind": format!("{}List", kind.name), "items": []}),
            );
        }
    }
    Ok(items)
}
