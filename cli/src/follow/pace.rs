//! Tells why a long apply took as long as it did.

use std::fmt::Write;
use std::time::Duration;

use nigari_coordinator::Pace;
use nigari_render::Palette;

use super::wording::clock;

/// Nobody wonders about a shorter apply.
const LONG: Duration = Duration::from_secs(10);
const OPERATIONS_SHOWN: usize = 8;

pub fn explain(pace: &Pace, palette: Palette) -> Option<String> {
    if pace.elapsed < LONG {
        return None;
    }
    let Palette { bold, reset, .. } = palette;
    let path = &pace.critical_path;
    let busy: Duration = path.iter().map(|(_, took)| *took).sum();
    let mut text = format!(
        "\n{bold}The apply took {}.{reset} Its critical path worked for {}:\n",
        clock(pace.elapsed),
        clock(busy)
    );
    let mut slowest: Vec<_> = path.iter().enumerate().filter(|(_, (_, took))| *took * 100 >= busy).collect();
    slowest.sort_by_key(|(_, (_, took))| std::cmp::Reverse(*took));
    slowest.truncate(OPERATIONS_SHOWN);
    slowest.sort_by_key(|(position, _)| *position);
    let mut rest = busy;
    for (_, (operation, took)) in &slowest {
        rest -= *took;
        let _ = writeln!(text, "{:>8.1}s  {operation}", took.as_secs_f64());
    }
    if path.len() > slowest.len() {
        let _ =
            writeln!(text, "{:>8.1}s  {} shorter operations", rest.as_secs_f64(), path.len() - slowest.len());
    }
    for limit in pace.limits.iter().filter(|limit| limit.lasted * 10 >= pace.elapsed) {
        let advice = limit.advice.as_ref().map(|advice| format!(": {advice}")).unwrap_or_default();
        let _ = writeln!(text, "For {} it was limited by {}{advice}.", clock(limit.lasted), limit.what);
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use nigari_coordinator::Limitation;

    use super::*;

    fn pace(elapsed: u64) -> Pace {
        let took = |name: &str, millis| (name.to_owned(), Duration::from_millis(millis));
        let limit = |what: &str, seconds, advice: Option<&str>| Limitation {
            what: what.to_owned(),
            lasted: Duration::from_secs(seconds),
            advice: advice.map(str::to_owned),
        };
        Pace {
            elapsed: Duration::from_secs(elapsed),
            critical_path: vec![
                took("plan a", 100),
                took("create a", 20_000),
                took("plan b", 100),
                took("create b", 40_000),
            ],
            limits: vec![limit("slots", 70, Some("raise -parallelism")), limit("a rate", 1, None)],
        }
    }

    #[test]
    fn a_long_apply_shows_its_slow_operations_in_order_and_its_main_limit() {
        let expected = "\nThe apply took 2m10s. Its critical path worked for 1m0s:\n    20.0s  create a\n    40.0s  create b\n     \
                        0.2s  2 shorter operations\nFor 1m10s it was limited by slots: raise -parallelism.\n";
        assert_eq!(explain(&pace(130), Palette::PLAIN).as_deref(), Some(expected));
    }

    #[test]
    fn a_short_apply_needs_no_explanation() {
        assert_eq!(explain(&pace(9), Palette::PLAIN), None);
    }
}
