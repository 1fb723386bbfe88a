//! Each expectation is what `tofu fmt` prints, except where a test says otherwise.

use nigari_value::ArcStr;

fn formatted(source: &str) -> String {
    let result = crate::format(&ArcStr::from("main.tf"), source.as_bytes()).expect("the source parses");
    String::from_utf8(result).expect("the result is text")
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        assert_eq!(formatted(source), *expected);
        assert_eq!(formatted(expected), *expected, "a second pass changes nothing");
    }
}

#[test]
fn spaces_between_tokens() {
    check(&[
        ("a=f (1 ,2 ...)", "a = f(1, 2...)"),
        ("a=b [0] . c [*].d", "a = b[0].c[*].d"),
        ("a=[ 1,-2,]", "a = [1, -2, ]"),
        ("a=1- - b*! c", "a = 1 - -b * !c"),
        ("a={b=1,c={ }}", "a = { b = 1, c = {} }"),
        ("a=[for x in[1]:x if (x>0)]", "a = [for x in [1] : x if(x > 0)]"),
        ("a={for k,v in b:k=>-v ...}", "a = { for k, v in b : k => - v... }"),
        ("a=provider :: p :: f (1)", "a = provider::p::f(1)"),
        (
            "a=\" x ${ b }${{c=1}.c} $${ d } %{ if e ~} %{endif}\"",
            "a = \" x ${b}${ { c = 1 }.c} $${ d } %{if e~} %{endif}\"",
        ),
    ]);
}

#[test]
fn columns_end_at_blank_lines_and_open_brackets() {
    check(&[
        (
            "a=1 # x\nbbb=22 // y\n\ncc=3\nd={\ne=4\n}\n",
            "a   = 1  # x\nbbb = 22 // y\n\ncc = 3\nd = {\n  e = 4\n}\n",
        ),
        ("a=<<E\n  x ${ 1 }\n E\nbbb=2\n", "a   = <<E\n  x ${1}\n E\nbbb = 2\n"),
        ("a={\n\"e\u{301}\"=1\nabcd=2\n}\n", "a = {\n  \"e\u{301}\"  = 1\n  abcd = 2\n}\n"),
    ]);
}

#[test]
fn a_line_indents_by_one_level_at_most() {
    check(&[("a=f([{\nb=1\n},{\nc=2\n}\n])\n", "a = f([{\n  b = 1\n  }, {\n  c = 2\n  }\n])\n")]);
}

#[test]
fn old_spellings_are_replaced() {
    check(&[
        ("b x /* y */ \"\\u0041\" {}\n", "b \"x\" \"A\" {}\n"),
        ("variable v { type = \"list\" }\n", "variable \"v\" { type = list(string) }\n"),
        (
            "variable v { type = map }\nb { type = map }\n",
            "variable \"v\" { type = map(any) }\nb { type = map }\n",
        ),
        ("a = \"${f(\"${b}\")}\"\n", "a = f(\"${b}\")\n"),
        ("a = \"${b}${c}\"\n", "a = \"${b}${c}\"\n"),
        ("a = \"${\nb ?\n1 : 2\n}\"\n", "a = (b ?\n1 : 2)\n"),
    ]);
}

#[test]
fn line_ends_stay_and_a_byte_order_mark_goes() {
    check(&[("\u{feff}b {\r\n\ta=<<E\r\nx\r\nE\r\n \r\n}\r\n", "b {\r\n  a = <<E\r\nx\r\nE\r\n\r\n}\r\n")]);
}

/// OpenTofu damages these files.
#[test]
fn the_meaning_is_never_changed() {
    check(&[
        ("a=\"${(b)\n+ (c)}\"\n", "a = \"${(b)\n+ (c)}\"\n"),
        ("a=b[true]\n", "a = b[true]\n"),
        ("b  \"x$y\" {}\n", "b \"x$y\" {}\n"),
    ]);
}

#[test]
fn only_comments_may_be_in_another_encoding() {
    let file = ArcStr::from("main.tf");
    assert_eq!(crate::format(&file, b"a=1 # \xe9\n").expect("it parses"), b"a = 1 # \xe9\n");
    let errors = crate::format(&file, b"a=\"\xe9\"\n").expect_err("the string is not UTF-8");
    assert_eq!(errors[0].span.as_ref().map(|span| span.start), Some(3));
}
