"""`graphs --install` on a copy of Debian's package. tests/ganglia has it under Apache."""

import json
import os
import shutil
import subprocess

import pytest

from gmond_batch.setup import Fault, Note
from gmond_batch.setup import ganglia_web as web
from gmond_batch.setup.ganglia_web import frontend
from tests.lab.web import CONF, HOME
from tests.support import FIXTURES, cli

pytestmark = pytest.mark.needs("web")

EDITED = {
    *("lib/common_api.php", "eval_conf.php", "ganglia.php", "get_ganglia.php"),
    *("dwoo/Dwoo/Compiler.php", "cluster_view.php"),
}
GLANCE = [f"batch_slurm_{n}_report" for n in ("jobs", "pending", "waits", "cpus", "gpus", "nodes")]
UNUSED = shutil.ignore_patterns("js", "css", "img", "templates", "plugins", "docs", "test")
RELEASED = FIXTURES / "graphs-1.0"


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

    def paste(self, text):
        script = text.replace(HOME, str(self.home))
        subprocess.run(["bash"], input=script.encode(), capture_output=True, check=True)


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
    assert f"{changed} fails under PHP 8" in said
    assert "replace `$cluster[LOCALTIME],` with `$cluster['LOCALTIME'],`" in said
    assert tree.faults() == [said.removeprefix("gmond-batch: ").strip()]
    assert tree.page.exists() and b"function each" in (tree.home / "eval_conf.php").read_bytes()


def test_undoing_keeps_a_change_that_came_after_the_edit(tree):
    tree.install()
    changed = tree.home / "ganglia.php"
    changed.write_bytes(theirs := changed.read_bytes() + b"<!-- ours -->")
    assert f"{changed} is left alone" in tree.uninstall(status=1).stderr
    assert changed.read_bytes() == theirs
    assert [p.name for p in tree.root.rglob("*gmond?batch*")] == ["ganglia.php.before-gmond-batch"]


def test_edits_that_were_pasted_from_release_1_0_stay(tree):
    tree.paste((RELEASED / "edits.sh").read_text())
    before = tree.state()
    assert "PHP 8" not in str(list(web.findings(tree.root)))
    assert "PHP 8" not in tree.install().stdout
    tree.uninstall()
    assert tree.state() == before


@pytest.mark.parametrize("times", [1, 2])
def test_a_conf_php_that_an_indented_paste_corrupted_is_mended(tree, times):
    settings = tree.home / "conf.php"
    shipped = settings.read_bytes()
    for _ in range(times):
        tree.paste("".join(f"    {line}" for line in (RELEASED / "edits.sh").open()))
    corrupt = settings.read_bytes()
    assert subprocess.run(["php", "-l", settings], capture_output=True).returncode != 0
    assert "conf.php: a paste has corrupted it" in tree.install().stdout
    assert settings.read_bytes() == shipped
    assert (tree.home / "conf.php.before-gmond-batch").read_bytes() == corrupt
    assert b"function each" in (tree.home / "eval_conf.php").read_bytes()
    assert tree.faults() == []


def test_an_older_php_needs_no_edits(tree):
    (tree.root / "etc/php/7.4").mkdir(parents=True)
    assert "PHP 8" not in tree.install().stdout
    assert not list(tree.root.rglob("*.before-gmond-batch"))


def test_the_files_of_release_1_0_are_replaced_and_a_sites_own_are_not(tree):
    shutil.copy(RELEASED / "batch_slurm_jobs_report.json", tree.home / "graph.d")
    shutil.copy(RELEASED / "view_slurm_on_lab.json", tree.conf)
    theirs = {
        tree.home / "graph.d/batch_slurm_cpus_report.json": '{"series": [{"metric": "load_one"}]}',
        tree.conf / "view_slurm_queues_on_lab.json": '{"view_name": "mine", "items": []}',
    }
    for path, text in theirs.items():
        path.write_text(text)
    said = tree.install(status=1).stderr
    assert [line.split()[1] for line in said.splitlines()] == list(map(str, theirs))
    assert "gmond_batch" in json.loads(
        (tree.home / "graph.d/batch_slurm_jobs_report.json").read_text()
    )
    assert "Written by" in (tree.conf / "view_slurm_on_lab.json").read_text()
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
