//! An apply that a new applier continues from the journal.

use super::rig::Rig;

#[test]
fn a_takeover_at_any_point_repeats_nothing_and_sees_the_same_random_values() {
    let text = r#"
        locals { token = uuid() }
        resource "terraform_data" "a" { input = local.token }
        resource "terraform_data" "b" {
          count = 2
          input = "${terraform_data.a.id}${local.token}"
        }
        output "token" { value = local.token }
    "#;
    for limit in 0..=3 {
        let mut rig = Rig::default();
        let plan = rig.plan(text);
        let (before, after) = (rig.resume(&plan, limit), rig.resume(&plan, usize::MAX));
        assert_eq!((before.len(), after.len()), (limit, 3 - limit));
        let token = rig.input("terraform_data.a");
        assert_eq!(rig.state.outputs["token"].value, token);
        assert_eq!(
            rig.input("terraform_data.b[1]"),
            format!("terraform_data.a/{}", token.as_str().unwrap()).into()
        );
    }
}
