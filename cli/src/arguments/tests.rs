//! How command lines are rewritten and refused.

use super::*;

fn rewritten(line: &str, environment: &[(&str, &str)]) -> String {
    let lookup =
        |name: &str| environment.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
    let rewriter = Rewriter { rest: shlex::split(line).unwrap().into(), done: Vec::new() };
    rewriter.rewrite(&Cli::command(), lookup).unwrap().join(" ")
}

fn refusal(line: &str) -> String {
    match parse(line.split(' ').map(OsString::from), |_| None) {
        Err(Error::Diagnostics(diagnostics)) => diagnostics.to_string(),
        _ => panic!("`{line}` was accepted"),
    }
}

#[test]
fn the_commands_are_well_defined() {
    Cli::command().debug_assert();
}

#[test]
fn flags_take_one_dash_or_two_and_a_value_in_the_next_word() {
    assert_eq!(
        rewritten("-chdir sub plan -var a=-1 --out -odd -lock -input=F", &[]),
        "--chdir=sub plan --var=a=-1 --out=-odd --lock=true --input=false"
    );
}

#[test]
fn a_later_false_cancels_a_switch() {
    assert_eq!(rewritten("apply -auto-approve -json=true -auto-approve=false x", &[]), "apply --json x");
}

#[test]
fn the_environment_comes_before_the_users_own_flags() {
    let environment = [
        ("TF_CLI_ARGS", "-no-color"),
        ("TF_CLI_ARGS_plan", "-var 'a=b c'"),
        ("TF_CLI_ARGS_state_show", "-show-sensitive"),
    ];
    assert_eq!(rewritten("plan -var=a=d", &environment), "plan --no-color --var=a=b c --var=a=d");
    assert_eq!(rewritten("state show a.b", &environment), "state show --no-color --show-sensitive a.b");
}

#[test]
fn a_word_too_many_is_told_from_an_unknown_flag() {
    assert!(refusal("apply one two").starts_with("Too many command line arguments"));
    assert!(refusal("apply -one").starts_with("Invalid command line"));
}

#[test]
fn a_misspelt_flag_gets_a_suggestion_and_keeps_its_value_to_itself() {
    let text = refusal("plan -vars=password=marmalade");
    assert!(text.contains("'-var'") && !text.contains("marmalade"), "{text}");
}
