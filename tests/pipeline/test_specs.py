"""Specs, flags and their precedence."""

import json
from pathlib import Path

import pytest

from stablerep.cli.results import all_stages
from stablerep.pipeline.spec import PlotSpec
from stablerep.pipeline.specfile import expand, read_spec

SCHEMAS = {name: stage.spec for name, stage in all_stages().items()}
PIPELINES = Path(__file__).parents[2] / "pipelines"
EXTRAS = {"full": "exact", "sensitivity": "exact", "full-sensitivity": "exact", "baird": "td"}
EXTRAS |= dict.fromkeys(["recipes", "ablation", "transfer", "wider", "biases", "penalty"], "sgd")
EXTRAS |= dict.fromkeys(["algorithms", "traces", "td-sensitivity"], "td")
EXTRAS |= {"rooms": "exact", "harder": "survey", "off-policy": "survey"}
EXTRAS |= dict.fromkeys(["networks", "networks-tuning", "networks-part"], "survey")


@pytest.mark.parametrize(
    ("stage", "schema"),
    [*((k, v) for k, v in SCHEMAS.items() if k != "survey"), ("plot", PlotSpec)],
)
def test_the_shipped_specs_spell_out_the_defaults(stage, schema):
    assert read_spec(schema, PIPELINES / f"{stage}.yaml", [], {}) == schema()


@pytest.mark.parametrize(("name", "stage"), EXTRAS.items())
def test_the_other_shipped_specs_keep_to_their_own_folder(name, stage):
    spec = read_spec(SCHEMAS[stage], Path(name), [], {})
    assert {Path(point.folder).name for _, point in expand(spec)} == {name}


def test_a_bare_name_is_a_shipped_spec_unless_it_is_a_file(cli):
    assert "'full'" in cli("exact", "ful", code=2).err
    assert read_spec(SCHEMAS["exact"], Path("full"), [], {}).d_max == 416
    Path("full").write_text("d_max: 3")
    assert read_spec(SCHEMAS["exact"], Path("full"), [], {}).d_max == 3


@pytest.mark.parametrize(("text", "value"), [("010", 10), ("09", 9), ("+0_10", 10), ("0x10", 16)])
def test_a_leading_zero_does_not_make_a_number_octal(tmp_path, text, value):
    (tmp_path / "s.yaml").write_text(f"d_max: {text}")
    spec = read_spec(SCHEMAS["exact"], tmp_path / "s.yaml", [f"seed={text}"], {})
    assert (spec.d_max, spec.seed) == (value, value)


def test_a_merge_key_can_be_overridden_at_any_depth(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "sweep:\n  problem: [&a {<<: {slip: 0.1, goal: absorb}, slip: 0.2}]\n"
        "problem: {<<: *a, goal: restart}"
    )
    spec = read_spec(SCHEMAS["exact"], tmp_path / "s.yaml", [], {})
    assert (spec.problem.slip, spec.problem.goal) == (0.2, "restart")
    assert spec.sweep == {"problem": [{"slip": 0.2, "goal": "absorb"}]}


def test_numbers_that_yaml_reads_as_text(tmp_path):
    (tmp_path / "s.yaml").write_text("steps: 1e4\nproblem:\nrecipes:\n  schur: {step_size: 1e-3}\n")
    spec = read_spec(SCHEMAS["sgd"], tmp_path / "s.yaml", [], {})
    assert (spec.steps, spec.recipes["schur"].step_size) == (10_000, 0.001)
    assert spec.recipes["schur"].optimiser == "sgd"


@pytest.mark.parametrize(
    ("stage", "text", "words"),
    [
        ("exact", "d_mx: 3", ["'d_mx'", "'d_max'"]),
        ("exact", "problem: {target: {epsilom: 1}}", ["problem.target.epsilom", "'epsilon'"]),
        ("sgd", "recipes: {schur: {optimizer: adam}}", ["recipes.schur.optimizer", "'optimiser'"]),
        ("exact", "d_max: 3\nd_max: 4", ["line 2", "'d_max' is repeated"]),
        ("samples", "seeds: yes", ["seeds", "number"]),
        ("samples", "seeds: 2.5", ["seeds is 2.5"]),
        ("exact", "problem: {discount: 1}", ["problem.discount is 1", "less than 1"]),
        ("exact", "problem: {slip: .nan}", ["problem.slip"]),
        ("exact", "problem: four-rooms", ["problem", "mapping"]),
        ("exact", "methods: [shur]", ["'shur'", "'schur'"]),
        ("sgd", "methods: [svd]", ["'svd'", "bootstrapped-krylov"]),
        ("sgd", "recipes: {=1+1: {base: schur}}", ["=1+1"]),
        ("exact", "sweep: {problem.gaol: [absorb]}", ["problem.gaol", "'goal'"]),
        ("exact", "folder: my run", ["folder is 'my run'", "letters, digits"]),
        ("exact", "folder: ../up", ["folder is '../up'"]),
        ("exact", "d_max: 1:30", ["d_max is '1:30'"]),
        ("exact", "problem: {<<: {slip: 0}, slip: 0.1, slip: 0.2}", ["'slip' is repeated"]),
        ("sgd", "recipes: {a: {base: schur}, A: {base: krylov}}", ["letter case"]),
        ("exact", "problem: {source: absent.txt}", ["absent.txt"]),
        ("exact", "problem:\n  source:\u00a0baird\n  discount: 0.9", ["no-break space"]),
        ("exact", "problem:\n\tslip: 0", ["line 2", "tab"]),
        ("exact", "d_max: [", ["s.yaml, line"]),
        ("exact", "- 1", ["not a spec"]),
        ("exact", "d_max: !!python/object/apply:int [1]", ["s.yaml, line 1"]),
    ],
)
def test_a_bad_spec_gets_exit_code_2_and_is_named(cli, stage, text, words):
    Path("s.yaml").write_text(text)
    message = cli(stage, "s.yaml", code=2).err
    assert [word for word in words if word not in message] == []
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("sweep", "flag"),
    [
        ("problem.target: [{epsilon: 0.9}, {ties: first}]", "problem.target.epsilon=0.2"),
        ("problem.target.epsilon: [0.9, 0.5]", "problem.target={epsilon: 0.2}"),
        ("problem.target.epsilon: [0.9, 0.5]", "problem.target.epsilon=0.2"),
    ],
)
def test_a_flag_beats_a_swept_value(tmp_path, sweep, flag):
    (tmp_path / "s.yaml").write_text(f"problem:\n  data:\nsweep:\n  {sweep}")
    spec = read_spec(SCHEMAS["exact"], tmp_path / "s.yaml", [flag], {})
    assert {point.problem.target.epsilon for _, point in expand(spec)} == {0.2}


def test_flags_beat_the_spec_and_paths_follow_the_spec(cli):
    Path("deep").mkdir()
    Path("deep/map.txt").write_text("S.G")
    Path("deep/s.yaml").write_text("problem: {source: map.txt, slip: 0.1}\nd_max: 2\nmethods: svd")
    cli("exact", "deep/s.yaml", "--d-max", 3, "--set", "problem.discount=0.5")
    record = json.loads(Path("outputs/exact.json").read_text())
    spec = record["spec"]
    assert (spec["d_max"], spec["methods"]) == (3, ["svd"])
    assert (spec["problem"]["slip"], spec["problem"]["discount"]) == (0.1, 0.5)
    assert record["format_version"] == 1
    assert {"stablerep", "numpy", "scipy", "numpy_blas"} <= set(record["versions"])


@pytest.mark.parametrize(
    ("text", "value"), [("8e-1", 0.8), ("1e6", 10**6), ("-2.5E3", -2500.0), ("'1e3'", "1e3")]
)
def test_an_exponent_is_a_number_under_any_key(tmp_path, text, value):
    (tmp_path / "s.yaml").write_text(f"problem: {{options: {{a: {text}}}}}")
    spec = read_spec(SCHEMAS["exact"], tmp_path / "s.yaml", [f"problem.options.b={text}"], {})
    assert [(own, type(own)) for own in spec.problem.options.values()] == [(value, type(value))] * 2
