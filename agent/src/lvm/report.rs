//! LVM's JSON reports. Anything missing or malformed is an error, never an empty list or a zero.

use std::collections::HashMap;

use serde::Deserialize;

use super::error::OutputError;
use super::inventory::{Group, LeftOut, LogicalVolume, PhysicalVolume};

pub const GROUP_COLUMNS: &str = "vg_name,vg_uuid,vg_attr,vg_size,vg_free,vg_extent_size,vg_tags,lv_count";
pub const VOLUME_COLUMNS: &str =
    "lv_name,lv_attr,lv_size,data_percent,metadata_percent,pool_lv,origin,lv_tags";
pub const PHYSICAL_COLUMNS: &str =
    "pv_name,pv_major,pv_minor,pv_uuid,pv_in_use,pv_size,dev_size,pe_start,pv_mda_count,vg_uuid";

#[derive(Deserialize)]
struct Row(HashMap<String, String>);

impl Row {
    fn text(&self, column: &'static str) -> Result<String, OutputError> {
        self.0.get(column).cloned().ok_or(OutputError::NoColumn(column))
    }

    fn number(&self, column: &'static str) -> Result<i64, OutputError> {
        let text = self.text(column)?;
        text.parse().ok().filter(|number| *number >= 0).ok_or(OutputError::NotANumber { column, text })
    }

    /// A percentage always has two decimals, and is empty for a thick or an inactive volume.
    fn hundredths(&self, column: &'static str) -> Result<u16, OutputError> {
        Ok(self.text(column)?.replace(['.', ','], "").parse().unwrap_or(0).min(10_000))
    }

    fn list(&self, column: &'static str) -> Result<Vec<String>, OutputError> {
        Ok(self.text(column)?.split(',').filter(|item| !item.is_empty()).map(str::to_owned).collect())
    }

    fn group(&self) -> Result<Group, OutputError> {
        Ok(Group {
            name: self.text("vg_name")?,
            uuid: self.text("vg_uuid")?,
            attributes: self.text("vg_attr")?,
            size: self.number("vg_size")?,
            free: self.number("vg_free")?,
            extent: Some(self.number("vg_extent_size")?)
                .filter(|&bytes| bytes > 0)
                .ok_or(OutputError::ZeroExtent)?,
            tags: self.list("vg_tags")?,
            volumes: Vec::new(),
        })
    }

    fn volume(&self) -> Result<LogicalVolume, OutputError> {
        let size = self.number("lv_size")?;
        Ok(LogicalVolume {
            name: self.text("lv_name")?,
            attributes: self.text("lv_attr")?,
            size,
            used: (i128::from(size) * i128::from(self.hundredths("data_percent")?) / 10_000) as i64,
            metadata_percent: f64::from(self.hundredths("metadata_percent")?) / 100.0,
            pool: self.text("pool_lv")?,
            origin: self.text("origin")?,
            tags: self.list("lv_tags")?,
        })
    }

    fn physical(&self) -> Result<PhysicalVolume, OutputError> {
        Ok(PhysicalVolume {
            path: self.text("pv_name")?,
            number: format!("{}:{}", self.text("pv_major")?, self.text("pv_minor")?),
            uuid: self.text("pv_uuid")?,
            group_uuid: self.text("vg_uuid")?,
            is_unused: self.text("pv_in_use")?.is_empty() && self.text("vg_uuid")?.is_empty(),
            size: self.number("pv_size")?,
            device_size: self.number("dev_size")?,
            overhead: self.number("pe_start")?.saturating_mul(self.number("pv_mda_count")?.max(1)),
            sector_bytes: None,
        })
    }
}

fn rows(output: &str, section: &'static str) -> Result<Vec<Row>, OutputError> {
    #[derive(Deserialize)]
    struct Output {
        report: Vec<HashMap<String, Vec<Row>>>,
    }
    // LVM may put lines of advice anywhere among the JSON.
    let is_json = |line: &&str| line.trim_start().starts_with(['{', '}', '[', ']', '"', ',']);
    let json: String = output.lines().filter(is_json).collect();
    let output: Output = serde_json::from_str(&json)?;
    let found = output.report.into_iter().find_map(|mut report| report.remove(section));
    found.ok_or(OutputError::NoSection(section))
}

pub fn groups(output: &str) -> Result<Vec<Group>, OutputError> {
    rows(output, "vg")?.iter().map(Row::group).collect()
}

/// The group for which `lvs` listed nothing, provided that `vgs` agrees.
pub fn empty_group(output: &str) -> Result<Group, OutputError> {
    match rows(output, "vg")?.as_slice() {
        [row] if row.number("lv_count")? == 0 => row.group(),
        _ => Err(OutputError::DisagreesWithLvs),
    }
}

pub fn physical_volumes(output: &str) -> Result<Vec<PhysicalVolume>, OutputError> {
    rows(output, "pv")?.iter().map(Row::physical).collect()
}

pub fn groups_with_volumes(output: &str) -> Result<Vec<Group>, OutputError> {
    let mut groups = HashMap::new();
    for row in rows(output, "lv")? {
        let group = row.group()?;
        groups.entry(group.uuid.clone()).or_insert(group).volumes.push(row.volume()?);
    }
    groups.values_mut().for_each(|group| group.volumes.sort_by(|one, other| one.name.cmp(&other.name)));
    Ok(groups.into_values().collect())
}

pub fn left_out(output: &str) -> Result<Vec<LeftOut>, OutputError> {
    let read = |row: &Row| Ok(LeftOut { path: row.text("pv_name")?, group: row.text("vg_name")? });
    rows(output, "pv")?.iter().map(read).collect()
}

fn segments(output: &str) -> Result<Vec<Row>, OutputError> {
    // Some versions head a report with a segment's column "seg".
    rows(output, "lv").or_else(|_| rows(output, "seg"))
}

pub fn thin_id(output: &str) -> Result<i64, OutputError> {
    segments(output)?.first().ok_or(OutputError::Empty)?.number("thin_id")
}

/// Each range as `DISK:FIRST-LAST`. Never none, which `lvextend` would take for leave to use any.
pub fn extents(output: &str) -> Result<Vec<String>, OutputError> {
    let mut ranges = Vec::new();
    for segment in segments(output)? {
        for range in segment.text("seg_pe_ranges")?.split([' ', ',']) {
            if !range.starts_with('/') || !range.contains(':') {
                return Err(OutputError::NotExtents(range.to_owned()));
            }
            ranges.push(range.to_owned());
        }
    }
    if ranges.is_empty() { Err(OutputError::Empty) } else { Ok(ranges) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LVS: &str = r#"  {
      "report": [ { "lv": [
Consider pruning vg VG archive with more than 1024 MiB in 9000 files.
          {"lv_name":"pool", "lv_attr":"twi-aotz--", "lv_size":"2147483648", "data_percent":"1.56", "pool_lv":"",
           "metadata_percent":"84.08", "origin":"", "lv_tags":"", "vg_name":"vg", "vg_uuid":"u", "vg_attr":"wz--n-", "vg_size":"10733223936",
           "vg_free":"8577351680", "vg_extent_size":"4194304", "vg_tags":"a,b=c", "lv_count":"1"}
      ] } ]
  }"#;

    #[test]
    fn a_report_is_read_around_lvms_advice() {
        let group = groups_with_volumes(LVS).unwrap().remove(0);
        assert_eq!((group.free, group.tags.len()), (8_577_351_680, 2));
        assert_eq!((group.volumes[0].used, group.volumes[0].is_pool()), (33_500_744, true));
        assert_eq!(group.volumes[0].metadata_percent, 84.08);
    }

    #[test]
    fn a_volume_has_extents_or_the_report_is_broken() {
        let report = |ranges: &[&str]| {
            let rows: Vec<_> =
                ranges.iter().map(|range| serde_json::json!({"seg_pe_ranges": range})).collect();
            extents(&serde_json::json!({"report": [{"lv": rows}]}).to_string()).ok()
        };
        assert_eq!(report(&["/dev/a:0-1", "/dev/b:4-4 /dev/c:0-0"]).unwrap().len(), 3);
        for broken in [&[][..], &[""], &["/dev/a"], &["[unknown]:0-1"]] {
            assert_eq!(report(broken), None, "{broken:?}");
        }
    }

    #[test]
    fn a_broken_report_is_never_an_empty_one() {
        let broken = [
            String::new(),
            "{}".to_owned(),
            r#"{"report": []}"#.to_owned(),
            LVS[..LVS.len() / 2].to_owned(),
            LVS.replace("2147483648", "2.00g"),
            LVS.replace("4194304", "0"),
            LVS.replace("lv_tags", "other"),
        ];
        for output in broken {
            assert!(groups_with_volumes(&output).is_err(), "{output}");
        }
        assert!(empty_group(&LVS.replace(r#""lv":"#, r#""vg":"#)).is_err());
    }
}
