"""`fmt` beside `tofu fmt`: the same files, output and exit code."""

import pytest

FILES = {
    "main.tf": 'variable v {\ntype="list"\n}\nlocals {\na="${var.v}" # one\n    bbb =  [1,-2]\n}\n',
    "tidy.tofu": "locals {\n  c = 1\n}\n",
    "crlf.tfvars": "a=1\r\nbb=2",
    "a.tftest.hcl": 'run "x" {\ncommand=plan\n}\n',
    "skipped.hcl": "a=1\n",
    ".hidden.tf": "a=1\n",
    ".terraform/modules/m/main.tf": "a=1\n",
    "sub/main.tf": "\ufeffa=1\n",
    "broken/bad.tf": "a=1\nb = [\n",
    "broken/good.tf": "a=1\n",
}


@pytest.mark.parametrize(
    ("args", "code"),
    [
        ("", 0),
        ("-recursive", 2),
        ("-check", 3),
        ("-check tidy.tofu", 0),
        ("-check -diff", 3),
        ("-check -list=false", 3),
        ("-diff -write=false ./sub/../sub main.tf", 0),
        ("-list=false -write=false", 0),
        ("skipped.hcl sub", 2),
        ("missing sub", 2),
        ("-", 0),
        ("-check -", 3),
        ("-nonsense", 1),
    ],
)
def test_fmt_does_what_tofu_does(new_project, args, code):
    seen = []
    for tool in ("nigari", "tofu"):
        project = new_project(tool)
        for name, text in FILES.items():
            project.write(name, text)
        result = getattr(project, tool)("fmt", *args.split(), code=code, stdin="x=1")
        seen.append((result.stdout, {name: (project.folder / name).read_bytes() for name in FILES}))
    assert seen[0] == seen[1]


def test_a_file_that_does_not_parse_is_named_and_left_alone(project):
    project.write("main.tf", "a=1\nb = = 2\n")
    assert "main.tf" in project.nigari("fmt", code=2).stderr
    assert project.read("main.tf") == "a=1\nb = = 2\n"
