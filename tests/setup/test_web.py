"""`graphs --install` on a copy of Debian's package. tests/ganglia has it under Apache."""

import json
import os
import shutil
import subprocess

import pytest

from gmond_batch.setup import Fault, Note
from gmond_batch.setup import ganglia_web as web
from gmond_batch.setup.ganglia_web import edits, frontend, link
from gmond_batch.setup.plan import Plan
from tests.lab.web import CONF, HOME
from tests.support import FIXTURES, cli

pytestmark = pytest.mark.needs("web")

EDITED = {
    *("lib/common_api.php", "eval_conf.php", "ganglia.php", "get_ganglia.php"),
    *("dwoo/Dwoo/Compiler.php", "cluster_view.php", "functions.php", "graph.php"),
    *("get_context.php", "graph.d/metric.php", "js/flot_graph.js"),
}
GLANCE = [f"batch_slurm_{n}_report" for n in ("jobs", "pending", "waits", "cpus", "gpus", "nodes")]
UNUSED = shutil.ignore_patterns("*.min.js", "css", "img", "images", "plugins", "docs", "test")
#: Some of the edits, as sed makes them.
FIRST_EDITS = {
    "lib/common_api.php": r"s/$line, $context)/$line, $context = null)/",
    "cluster_view.php": r"s/\[LOCALTIME\],/['LOCALTIME'],/",
}


class Tree:
    def __init__(self, root):
        self.root = root
        self.home = shutil.copytree(HOME, root / HOME[1:], ignore=UNUSED)
        self.conf = shutil.copytree(CONF, root / CONF[1:])
        self.page = self.conf / "cluster_lab.json"

    def run(self, *words):
        return cli("graphs", "--root", self.root, *words)

    def install(self, *words, status=0):
        done = self.run("--install", "--demo", "--backend", "slurm", "--cluster", "lab", *words)
        assert done.returncode == status, done.stderr
        return done

    def uninstall(self, status=0):
        done = self.run("--uninstall")
        assert done.returncode == status, done.stderr
        return done

    def state(self):
        return {
            path: (path.read_bytes(), path.stat().st_mode, path.stat().st_uid)
            for path in self.root.rglob("*")
            if path.is_file()
        }

    def faults(self):
        return [str(found) for found in web.findings(self.root) if isinstance(found, Fault)]


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)


def test_it_edits_says_so_keeps_backups_and_can_be_repeated_and_undone(tree):
    before = tree.state()
    assert next(web.findings(tree.root)) == Note(
        f"the ganglia-web in {tree.home} lacks its edits for PHP 8."
        " Fix: gmond-batch graphs --install"
    )
    assert tree.faults() == []
    planned = tree.install("--dry-run").stdout
    assert tree.state() == before

    said, after = tree.install().stdout, tree.state()
    assert {path for path in before if after[path] != before[path]} == {
        tree.home / name for name in EDITED
    }
    for name in EDITED:
        assert f"  {name}: " in said and f"  {name}: " in planned
        assert after[tree.home / f"{name}.before-gmond-batch"] == before[tree.home / name]
    assert json.loads(tree.page.read_text()) == {"included_reports": GLANCE}
    assert list(web.findings(tree.root)) == [f"the ganglia-web in {tree.home} has our graphs"]

    assert tree.install().stdout.startswith("Nothing to change")
    assert tree.state() == after
    tree.uninstall()
    assert tree.state() == before
    assert tree.uninstall().stdout.startswith("Nothing to change")


def test_a_reinstalled_package_is_edited_again(tree):
    tree.install()
    mended = tree.state()
    shutil.copytree(HOME, tree.home, dirs_exist_ok=True, ignore=UNUSED)
    assert len(tree.faults()) == 1
    tree.install()
    assert tree.state() == mended


def test_a_file_that_the_site_has_changed_is_left_alone(tree):
    changed = tree.home / "cluster_view.php"
    changed.write_bytes(theirs := changed.read_bytes() + b"<!-- ours -->")
    said = tree.install(status=1).stderr
    assert changed.read_bytes() == theirs
    assert f"{changed} needs edits (a bare word" in said
    assert (
        "replace `$cluster[LOCALTIME], $tpl_data` with `$cluster['LOCALTIME'], $tpl_data`" in said
    )
    assert tree.faults() == [said.removeprefix("gmond-batch: ").strip()]
    assert tree.page.exists() and b"function each" in (tree.home / "eval_conf.php").read_bytes()


def test_undoing_keeps_a_change_that_came_after_the_edit(tree):
    tree.install()
    changed = tree.home / "ganglia.php"
    changed.write_bytes(theirs := changed.read_bytes() + b"<!-- ours -->")
    assert f"{changed} is left alone" in tree.uninstall(status=1).stderr
    assert changed.read_bytes() == theirs
    assert [p.name for p in tree.root.rglob("*gmond?batch*")] == ["ganglia.php.before-gmond-batch"]


@pytest.mark.parametrize("with_backups", [True, False])
def test_further_edits_go_on_top_of_those_that_are_there(tree, tmp_path, with_backups):
    shipped = tree.state()
    for name, command in FIRST_EDITS.items():
        keeping = "-i.before-gmond-batch" if with_backups else "-i"
        subprocess.run(["sed", keeping, command, tree.home / name], check=True)
    edited = tree.state()
    tree.install()
    fresh = Tree(tmp_path / "fresh")
    fresh.install()
    assert all((tree.home / n).read_bytes() == (fresh.home / n).read_bytes() for n in EDITED)
    shutil.rmtree(fresh.root)
    tree.uninstall()
    assert tree.state() == (shipped if with_backups else edited)


def test_each_edit_is_needed_and_leaves_sound_php(tree):
    for file in edits.FILES:
        assert all(edit.is_lacking((tree.home / file.name).read_bytes()) for edit in file.edits)
    tree.install()
    for name in EDITED - {"js/flot_graph.js"}:
        subprocess.run(["php", "-l", tree.home / name], capture_output=True, check=True)


def test_after_a_rename_the_old_views_go(tree):
    tree.install("--cluster", "New Name")
    expected = tree.state()
    tree.uninstall()
    tree.install()
    assert "earlier name, lab" in tree.install("--cluster", "New Name").stdout
    assert tree.state() == expected


def test_a_rename_spares_other_clusters_and_what_the_sites_views_show(tree):
    tree.run("--install", "--replay", FIXTURES / "slurm-22.05", "--cluster", "other")
    others = tree.state()
    tree.install()
    kept = "batch_slurm_cpus_used_by_queue_on_lab_report"
    (tree.conf / "view_mine.json").write_text(json.dumps({"items": [{"graph": kept}]}))
    tree.install("--cluster", "new")
    assert tree.conf / "view_slurm_on_other.json" in others
    assert others.keys() < tree.state().keys()
    assert {path.stem for path in tree.root.rglob("*_lab[._]*")} == {kept}


def test_the_services_settings_count(tree):
    unit = tree.root / "etc/systemd/system/gmond-batch.service"
    unit.parent.mkdir(parents=True)
    unit.write_text("[Service]\nExecStart=/usr/bin/gmond-batch run --top-users=10\n")
    assert "slurm users on lab" not in tree.install("--top-users", "0").stdout
    assert "slurm users on lab" in tree.install().stdout


@pytest.mark.parametrize("flag", ["install", "uninstall"])
def test_what_a_killed_run_left_is_cleared(tree, flag):
    tree.install()
    for folder in (tree.home, tree.home / "graph.d", tree.home / "dwoo/Dwoo", tree.conf):
        (folder / ".batch_gone_report.json.0123abcd.draft").touch()
    getattr(tree, flag)()
    assert not list(tree.root.rglob("*.draft"))


def change_links(tree, change):
    plan = Plan(in_web_folders=True)
    change(plan, tree.root)
    plan.carry_out()
    return plan


@pytest.mark.parametrize("theirs", [None, "<h1>Ours</h1>"])
def test_the_links_to_the_pages_are_added_once_and_undone(tree, theirs):
    header = tree.home / "templates/default/user_header.tpl"
    if theirs:
        header.write_text(theirs)
    before = tree.state()
    assert link.is_there(tree.root) is False
    assert len(change_links(tree, link.add).changed) == 2
    assert header.read_text().startswith(theirs or "<!--") and '"/batch/"' in header.read_text()
    assert link.is_there(tree.root) is True
    assert change_links(tree, link.add).changed == []
    change_links(tree, link.remove)
    assert tree.state() == before


def test_the_links_go_into_the_sites_own_skin(tree):
    skin = tree.home / "templates/ours"
    skin.mkdir()
    (skin / "cluster_extra.tpl").touch()
    (tree.home / "conf.php").write_text("<?php\n$conf['template_name'] = 'ours';")
    before = tree.state()
    assert set(change_links(tree, link.add).changed) == {
        *(skin / "user_header.tpl", skin / "cluster_extra.tpl"),
        tree.home / "templates/default/user_header.tpl",
    }
    change_links(tree, link.remove)
    assert tree.state() == before


def test_a_host_without_ganglia_web_gets_no_links(tree):
    shutil.rmtree(tree.home)
    assert change_links(tree, link.add).changed == [] and link.is_there(tree.root) is None


def test_an_older_php_needs_no_edits(tree):
    (tree.root / "etc/php/7.4").mkdir(parents=True)
    assert "PHP 8" not in tree.install().stdout
    assert not list(tree.root.rglob("*.before-gmond-batch"))


def test_a_sites_own_files_are_not_replaced(tree):
    theirs = {
        tree.home / "graph.d/batch_slurm_cpus_report.json": '{"series": [{"metric": "load_one"}]}',
        tree.conf / "view_slurm_queues_on_lab.json": '{"view_name": "mine", "items": []}',
    }
    for path, text in theirs.items():
        path.write_text(text)
    said = tree.install(status=1).stderr
    assert [line.split()[1] for line in said.splitlines()] == list(map(str, theirs))
    assert not (tree.home / "graph.d/batch_slurm_cpus_report.php").exists()
    tree.uninstall()
    assert {path: path.read_text() for path in theirs} == theirs


def test_the_sites_choice_for_the_main_page_is_kept(tree):
    tree.page.write_text(
        '{"included_reports":["batch_my_report"],"excluded_reports":["mem_report"]}'
    )
    shutil.chown(tree.page, "www-data")
    tree.page.chmod(0o664)
    before = tree.state()
    tree.install()
    tree.install("--backend", "torque")
    page = json.loads(tree.page.read_text())
    assert page["included_reports"][:8] == ["batch_my_report", *GLANCE, "batch_torque_jobs_report"]
    assert page["excluded_reports"] == ["mem_report"]
    assert tree.state()[tree.page][1:] == before[tree.page][1:]
    tree.uninstall()
    assert tree.state() == before


def test_a_later_choice_for_the_main_page_outlasts_undoing(tree):
    tree.install()
    tree.page.write_text(json.dumps({"included_reports": [*GLANCE, "io_report"]}))
    tree.uninstall()
    assert json.loads(tree.page.read_text()) == {"included_reports": ["io_report"]}


@pytest.mark.parametrize("text", ["", "{", "[]", '{"included_reports": 3}', "[" * 100_000])
def test_a_main_page_that_cannot_be_read_is_left_alone(tree, text):
    tree.page.write_text(text)
    assert f"{tree.page} is left alone" in tree.install(status=1).stderr
    assert tree.page.read_text() == text


def test_links_and_fifos_among_the_views_are_left_alone(tree):
    secret = tree.root / "secret"
    secret.write_text('{"included_reports": []}')
    tree.page.symlink_to(secret)
    (tree.conf / "view_slurm_on_lab.json").symlink_to(secret)
    os.mkfifo(tree.conf / "view_slurm_queues_on_lab.json")
    assert tree.install(status=1).stderr.count("is left alone") == 3
    tree.uninstall()
    assert secret.read_text() == '{"included_reports": []}' and tree.page.is_symlink()


def test_another_users_link_in_place_of_the_views_changes_nothing(tree):
    tree.conf.rename(tree.root / "elsewhere")
    tree.conf.symlink_to(tree.root / "elsewhere")
    os.lchown(tree.conf, 33, 33)
    before = tree.state()
    assert "another user's symbolic link" in tree.install(status=1).stderr
    assert tree.state() == before


def test_without_a_scheduler_the_edits_are_still_made(tree):
    done = tree.run("--install", "--cluster", "lab", "--replay", tree.root / "none")
    assert done.returncode == 1 and "no graphs were added" in done.stderr
    assert {path.name for path in tree.home.rglob("*.before-gmond-batch")} == {
        f"{os.path.basename(name)}.before-gmond-batch" for name in EDITED
    }


def test_apache_must_serve_the_scripts(tree):
    for folder, name in [("enabled", "ganglia-webfrontend"), ("available", "javascript-common")]:
        (tree.root / f"etc/apache2/conf-{folder}").mkdir(parents=True)
        (tree.root / f"etc/apache2/conf-{folder}/{name}.conf").touch()
    assert "\n    a2enconf javascript-common && systemctl reload apache2\n" in tree.install().stdout
    assert ["/javascript" in fault for fault in tree.faults()] == [True]
    (tree.root / "etc/apache2/conf-enabled/javascript-common.conf").touch()
    assert tree.faults() == []


def test_another_distributions_is_found_with_its_settings_and_never_edited(tree):
    home = tree.home.rename(tree.root / "usr/share/ganglia")
    (tree.root / "srv/views").mkdir(parents=True)
    (home / "conf.php").write_text("<?php\n$conf['views_dir'] = '/srv/views';\n")
    tree.install()
    assert (tree.root / "srv/views/view_slurm_on_lab.json").exists() and tree.page.exists()
    assert not list(tree.root.rglob("*.before-gmond-batch"))


def test_a_folder_names_it(tree):
    tree.home.rename(tree.root / "site")
    assert "there is no ganglia-web on this host" in tree.install(status=1).stderr
    assert list(web.findings(tree.root)) == []
    assert "has no conf_default.php" in tree.install("/usr", status=1).stderr
    tree.install("/site")
    assert (tree.root / "site/graph.d/batch_slurm_jobs_report.php").exists()


SETTINGS = [
    """$conf['x'] = "/a/b";""",
    """  $conf["x"]=$conf['top'].'/v' . "/w"; # why""",
    """$conf['x'] = "${conf['top']}/v";""",
    """$conf['x'] = "{$conf['top']}/v.d";""",
    """$conf['x'] = "$conf[top]/v";\r""",
    """$conf['x'] = dirname(__FILE__) . '/graph.d';""",
    """$conf['x'] = __DIR__ . '/Łódź';""",
    """$conf['x'] = '/a';\n#$conf['x'] = '/b';\n// $conf['x'] = '/c';""",
    """$conf['x'] = '/a';\n/* old:\n$conf['x'] = '/b';\n*/""",
]


@pytest.mark.parametrize("line", SETTINGS)
def test_settings_are_read_as_php_reads_them(tmp_path, line):
    text = f"<?php\n$conf['top'] = '/top';\n{line}\necho $conf['x'];"
    (tmp_path / "conf.php").write_text(text)
    php = subprocess.run(["php", "-derror_reporting=1", tmp_path / "conf.php"], capture_output=True)
    assert frontend.settings(text, str(tmp_path), {})["x"] == php.stdout.decode()


@pytest.mark.parametrize("value", ["getenv('VIEWS')", '"$top/views"', "'views'"])
def test_a_setting_that_only_php_can_work_out_is_refused(tree, value):
    (tree.root / "etc/ganglia-webfrontend").mkdir(parents=True)
    (tree.root / "etc/ganglia-webfrontend/conf.php").write_text(
        f"<?php $conf['views_dir'] = {value};"
    )
    assert "set $conf['views_dir'] to a plain path" in tree.install(status=1).stderr
