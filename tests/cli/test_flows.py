import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest
from typer.main import get_command

from bt_decision.cli import whole_app
from tests.cli import shop
from tests.cli.conftest import paid, read_until
from tests.support import CHECKOUT


def edit_shop(old, new, path="edited.py"):
    text = Path("shop.py").read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("shop.py", "shop"),
        ("shop.py:queued", "queued"),
        ("shop.py:shop", "shop"),
        ("shop:queued", "queued"),
        ("credit", "credit"),
    ],
)
def test_a_flow_is_named_by_file_module_or_tree(cli, source, name):
    assert cli.json("flow", source)["name"] == name


@pytest.mark.parametrize(
    ("source", "text", "message"),
    [
        ("shop", "", 'Did you mean "shop.py"'),
        ("credti", "", 'Did you mean "credit"'),
        ("absent.py", "", "absent.py: No such file"),
        ("absent:flow", "", "No module named 'absent'"),
        ("shop.py:queud", "", 'Did you mean "queued"'),
        ("mine.py", "x = 1", "no Flow at its top level"),
        ("mine.py", "from shop import queued, served", "mine.py:queued, mine.py:served"),
        ("mine.py", "x = 1\n1 / 0", "mine.py, line 2: ZeroDivisionError"),
        ("mine.py", "x = 1\ndef", "line 2"),
        ("mine.py", "import sys\nsys.exit(0)", "mine.py, line 2: SystemExit"),
        ("mine.py", "from shop import *\nFlow('f', Rule('r', 'amout', 'x'))", "line 2: Flow"),
    ],
)
def test_a_flow_that_cannot_be_loaded_gets_a_message_with_its_cause(cli, source, text, message):
    Path("mine.py").write_text(text)
    assert message in cli("flow", source, exit=3).stderr


def test_a_flow_file_named_like_a_library_does_not_take_its_place(cli):
    Path("json.py").write_text("import json\nassert json.loads\nfrom shop import flow")
    assert cli.json("flow", "json.py")["name"] == "shop"


def test_set_keeps_each_params_type(cli):
    changes = "whole=2.5", "exact=2.50", "label=007", "on=no", 'days=["2027-02-03"]'
    printed = cli("flow", "shop.py:tuned", *(f"--set={change}" for change in changes)).stdout
    expected = shop.tuned.with_params(
        whole=2.5, exact=shop.Decimal("2.50"), label="007", on=False, days=[shop.date(2027, 2, 3)]
    )
    assert shop.Flow.from_json(printed).version == expected.version


@pytest.mark.parametrize(
    "change", ["whole=x", "whole=nan", "whole=", "whole=1,5", "hole=1", "days=3"]
)
def test_set_refuses_what_does_not_fit(cli, change):
    assert cli.json("flow", "shop.py:tuned", "--set", change, exit=3)["error"] == "invalid_input"


def test_the_json_form_fits_the_schema_and_runs_with_its_functions(cli):
    Path("shop.json").write_text(cli("flow", "shop.py").stdout, encoding="utf-8-sig")
    jsonschema.validate(cli.json("flow", "shop.json"), cli.json("flow", "--schema"))

    assert "shop.json:functions.py" in cli.start("shop.json", exit=3).stderr
    assert shop.flow.version[:8] in cli.start("shop.json:shop.py").stdout
    assert paid() == ["A"]
    assert cli.json("flow", shop.flow.version[:8]) == cli.json("flow", "shop.py")


def test_a_json_flow_calls_the_function_it_names_and_not_a_namesake_of_its_node(cli):
    Path("shop.json").write_text(cli("flow", "shop.py").stdout)
    Path("both.py").write_text("from shop import pay, score\ndef risk(amount): return 1.0")
    Path("renamed.py").write_text("from shop import pay\ndef risk(amount): return 1.0")

    assert "approve" in cli.start("shop.json:both.py").stdout
    assert "reject" in cli.start("shop.json:renamed.py", "--store", "other").stdout


def test_diff_compares_the_store_with_the_code(cli):
    cli.start("shop.py")
    edit_shop("amount > large", "amount >= large")

    assert cli("diff", "shop.py").stdout.endswith("No changes.\n")
    (change,) = cli.json("diff", "edited.py")["changes"]
    assert (change["name"], change["setting"]) == ("assess/large order", "when")
    shown = cli("diff", shop.flow.version[:8], "shop.py", "--set", "large=600").stdout
    assert '~ param "large": 500 -> 600' in shown


def test_two_checkouts_of_a_flow_each_import_their_own_neighbours(cli):
    for folder, limit in (("old", 1), ("new", 2)):
        Path(folder).mkdir()
        Path(folder, "policy.py").write_text(f"LIMIT = {limit}")
        Path(folder, "main.py").write_text(
            "from bt_decision import Flow, nodes\nfrom policy import LIMIT\n"
            "flow = Flow('f', nodes.Decide('yes'), params={'limit': LIMIT})"
        )
    assert '"limit": 1 -> 2' in cli("diff", "old/main.py", "new/main.py").stdout


def test_stranded_lists_runs_whose_function_is_gone(cli):
    cli.start("shop.py", amount=600)
    edit_shop('Action("pay", pay)', 'Action("pay", pay, version="2")')

    assert cli.json("stranded", "--flow", "shop.py") == []
    (found,) = cli.json("stranded", "--flow", "edited.py", exit=1)
    assert (found["run_id"], found["node"]) == ("A", "on approve/pay")


def test_migrate_moves_waiting_runs_but_not_in_a_dry_run(cli):
    cli.start("shop.py", amount=600)
    dry = cli("migrate", "shop.py", "--set", "reject_at=0.5", "--dry-run").stdout

    assert 'completed, approve -> reject, closes "review"' in dry
    assert [wait["id"] for wait in cli.json("inbox")] == ["A:1"]
    moved = cli.json("migrate", "shop.py", "--set", "large=700", "--by", "ana")
    assert [run["status"] for run in moved["runs"]] == ["completed"]
    assert paid() == ["A"]
    assert "stays" in cli("migrate", "shop.py", "--run", "A", exit=1).stdout


def test_an_interrupted_migration_finishes_the_run_in_hand_and_goes_on_later(cli, spawn):
    Path("orders.csv").write_text("ref,amount\nA,77\nB,100\n")
    cli("run", "shop.py", "orders.csv", "--id", "ref", "--set", "large=1")
    process = spawn("migrate", "shop.py")
    process.terminate()
    read_until(process.stderr, "Stopping")
    Path("hold").unlink()

    assert (process.wait(60), paid()) == (130, ["A"])
    assert "1 run moved" in cli("migrate", "shop.py").stdout
    assert paid() == ["A", "B"]


def test_version_is_the_packages(cli):
    assert cli("--version").stdout == f"btd {version('bt-decision')}\n"


def test_help_imports_nothing_heavy():
    script = "import sys, json; from bt_decision.cli import whole_app; whole_app(); "
    script += "print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert not {"pydantic", "py_trees", "duckdb", "networkx", "rich", "fastapi"} & set(loaded)


def test_the_manual_names_every_command():
    reference = "".join(page.read_text("utf-8") for page in (CHECKOUT / "docs").glob("*.md"))
    commands = get_command(whole_app()).commands
    assert [name for name in commands if f"btd {name}" not in reference] == []
