//! A plan as the dashboard shows it: as text, with sensitive values hidden, and within a bound.

use nigari_facts::Changes;
use nigari_graph::Plan;
use nigari_render::text::{self, Secrets, Style};
use nigari_render::{Palette, Tally};
use serde::{Deserialize, Serialize};

/// In bytes. With the outline, what is kept is well under half of the 100 KB that an ended run may have in Redis.
const KEPT: usize = 24 << 10;
const SHOWN: usize = 8 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct PlanText {
    pub round: u16,
    pub(crate) values: Excerpt,
    /// Only what happens to which address, for those who may see no values.
    pub(crate) outline: Excerpt,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Excerpt {
    pub text: String,
    pub is_cut: bool,
}

impl PlanText {
    /// Of a plan that is in memory.
    pub fn to_show(round: u16, plan: &Plan) -> Self {
        Self::within(round, plan, SHOWN)
    }

    /// Short enough to outlast the run.
    pub fn to_keep(round: u16, plan: &Plan) -> Self {
        Self::within(round, plan, KEPT)
    }

    fn within(round: u16, plan: &Plan, most: usize) -> Self {
        let style = Style { palette: Palette::PLAIN, secrets: Secrets::Hidden };
        let values = match text::beginning_of_plan(plan, style, most) {
            Ok(text) => Excerpt::of(&text, most),
            Err(cause) => Excerpt { text: format!("The plan cannot be shown: {cause}."), is_cut: true },
        };
        Self { round, values, outline: Excerpt::of(&text::headings(plan, most / 3), most / 3) }
    }
}

impl Excerpt {
    fn of(text: &str, most: usize) -> Self {
        let kept = &text[..text.floor_char_boundary(most)];
        let is_cut = kept.len() < text.len();
        let lines = kept.rsplit_once('\n').filter(|_| is_cut).map_or(kept, |(lines, _)| lines);
        Self { text: lines.trim_matches('\n').to_owned(), is_cut }
    }
}

pub fn changes_of(plan: &Plan) -> Changes {
    let Tally { add, change, import, remove, forget } = Tally::of(plan);
    Changes { add, change, remove, import, forget }
}
