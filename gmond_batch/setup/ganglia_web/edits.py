"""The edits that Debian 12's ganglia-web needs, above all to run under Debian 12's PHP 8."""

from __future__ import annotations

from typing import NamedTuple


class Edit(NamedTuple):
    """A replacement that can be undone, as the shipped file never holds the new text."""

    reason: str
    old: str
    new: str

    def is_lacking(self, content: bytes) -> bool:
        return self.old.encode() in content.replace(self.new.encode(), b"")


class Shipped(NamedTuple):
    """A file as ganglia-webfrontend 3.7.5+debian-4 ships it."""

    name: str
    sha256: str
    edits: tuple[Edit, ...]

    def with_edits(self, content: bytes) -> bytes:
        for edit in self.edits:
            if edit.is_lacking(content):
                content = content.replace(edit.old.encode(), edit.new.encode())
        return content

    def without_edits(self, content: bytes) -> bytes:
        for edit in self.edits:
            content = content.replace(edit.new.encode(), edit.old.encode())
        return content


_CONTEXTS = Edit(
    "in_array() refuses null",
    "$context, $SKIP_GMETAD_CONTEXTS)",
    "$context, $SKIP_GMETAD_CONTEXTS ?? [])",
)
_EACH = """
if (!function_exists('each')) {
  function each(&$list) {
    if (($key = key($list)) === null) return false;
    $value = current($list);
    next($list);
    return array($key, $value);
  }
}
"""
_EMPTY_EXPORT = """
  if (!$xml) {
    print $csv_output ? "Timestamp\\n" : "[]";
    return;
  }
"""
_OURS_FIRST = """\
  $included = $reports["included_reports"];
  $reports["included_reports"] = preg_grep('/^batch_/', $included) + $included;
"""
_INDENT = " " * 31

FILES = (
    Shipped(
        "lib/common_api.php",
        "345386fb27a660f95964a92e4ddcacce411779cfb20e83e3486cfc1274adee5d",
        (
            Edit(
                "an error handler gets no fifth argument",
                "$line, $context)",
                "$line, $context = null)",
            ),
        ),
    ),
    Shipped(
        "eval_conf.php",
        "ac322b2ab8bfc69fe995b1923b4d4e4567c6065ac6e981fda1589abfebe6f4bd",
        (Edit("each() is gone", "\n$errors = array();", f"{_EACH}\n$errors = array();"),),
    ),
    Shipped(
        "ganglia.php",
        "f476243759848cc2b76bcf6a8d5f7825b8423d36c50f069d6a9e565b4e9f4fa7",
        (_CONTEXTS,),
    ),
    Shipped(
        "get_ganglia.php",
        "da0ed5006c38c5048728ab7daba134f30e0338f7547a3aa1022c8b0fce002c36",
        (
            _CONTEXTS,
            # That is the front page while the grid and its only cluster have one name.
            Edit(
                "a front page that shows a cluster lacks its reports",
                "$clustername = $source[",
                "$clustername = $user['clustername'] = $source[",
            ),
        ),
    ),
    Shipped(
        "get_context.php",
        "25c77528adf0b86cf0d1461f47cfcaa80a71487ad11e55642d0ee4215e44e2db",
        (
            Edit(
                "the period 'job' cannot be drawn without a job",
                "if( isset( $conf['time_ranges'][ $user['range'] ] ) )",
                "if( !empty( $conf['time_ranges'][ $user['range'] ] ) )",
            ),
        ),
    ),
    Shipped(
        "dwoo/Dwoo/Compiler.php",
        "b446f6960ec3803de309fe30ef3bc48695a4844e831c17c528e07ff2eb77a395",
        (
            Edit(
                "string keys have become named arguments",
                "($funcCompiler, $params)",
                "($funcCompiler, array_values($params))",
            ),
        ),
    ),
    Shipped(
        "cluster_view.php",
        "a8ecfc139cea10bb0b1977fe4b61088fd57ebdfa6821756cd3be1da249a6914f",
        (
            Edit(
                "a bare word is no longer a string",
                f"$cluster[LOCALTIME],\n{_INDENT}$tpl_data",
                f"$cluster['LOCALTIME'],\n{_INDENT}$tpl_data",
            ),
            Edit(
                "a bare word is no longer a string",
                "$cluster[LOCALTIME],\n\t\t      $user['host_regex']",
                "$cluster['LOCALTIME'],\n\t\t      $user['host_regex']",
            ),
            Edit(
                "a cluster without hosts ends the page",
                "$user_metricname, $metrics[key($metrics)])",
                "$user_metricname, $metrics[key($metrics)] ?? [])",
            ),
            Edit(
                "our graphs belong on the first screen",
                "  $optional_reports = array();",
                f"{_OURS_FIRST}  $optional_reports = array();",
            ),
            # stacked.php escapes its whole command, quotes and all. To mend that would mean to
            # vouch for every word that a visitor can put into the command.
            Edit(
                "the Stacked Graph is a broken image",
                "if (isset($conf['show_stacked_graphs']) and",
                "if (false and isset($conf['show_stacked_graphs']) and",
            ),
        ),
    ),
    Shipped(
        "functions.php",
        "fa8ac464d60344f99b83b146a8d75b89234d9330943277be7a1ad3c98fc8bbbd",
        (
            Edit(
                "a period without figures ends the page",
                "$avg = $out[1];",
                "$avg = is_numeric($out[1]) ? $out[1] : 0;",
            ),
            Edit(
                "a period without figures ends the page",
                "$thismax = max($values);",
                "if (!$values) continue;\n\t  $thismax = max($values);",
            ),
            Edit(
                "a graph is lost if gmetad is just writing one of its files",
                '$ret = exec("$command > $tf");',
                "for ($try = 0, $failed = 1; $failed && $try < 3; $try++)\n"
                '    exec("$command > $tf", $printed, $failed);',
            ),
        ),
    ),
    Shipped(
        "graph.php",
        "0154228efb4a4abe06ebcdccff9d12e479d92f6813b43fd99a31d3aa52cbd4e8",
        (
            Edit(
                "a month cannot be drawn",
                'if ($range == "month")',
                """if ($range == "month" && is_numeric($rrdtool_graph['end']))""",
            ),
            Edit(
                "a period in words cannot be drawn",
                "$start = $sourcetime + $start;",
                "$start = $sourcetime + (int) $start;",
            ),
            Edit(
                "a metric without a file cannot be exported",
                "$xml = simplexml_load_string($string);\n",
                f"$xml = simplexml_load_string($string);{_EMPTY_EXPORT}",
            ),
            Edit(
                "exported labels are padded",
                "$metric_name = $out[6];",
                "$metric_name = trim($out[6]);",
            ),
        ),
    ),
    Shipped(
        "graph.d/metric.php",
        "97d13bf02a170c990a72a315d63fd144a947944777c3700fba252ca250b1abaf",
        (
            Edit(
                "a metric whose value is unknown cannot be drawn",
                "$value = ($value > 1000)\n                        ? number_format($value)\n"
                "                        : number_format($value, 2);",
                "$value = is_numeric($value)\n"
                "                        ? number_format($value, $value > 1000 ? 0 : 2)\n"
                "                        : 'unknown';",
            ),
        ),
    ),
    Shipped(
        "js/flot_graph.js",
        "81b5a3b0d1d1ab8fcedba846fe3c9142324f34d66573e2c7ee52a15d87f7b534",
        (
            Edit(
                "Inspect draws a metric's gap as 0",
                'if ("stack" in dataset)\n',
                'if ("stack" in dataset && selected_series.length > 1)\n',
            ),
        ),
    ),
)
