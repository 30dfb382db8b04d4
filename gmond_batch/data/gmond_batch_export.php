<?php
// Written by gmond-batch graphs.
//
// Answers the CSV, JSON and Inspect buttons of the reports named batch_*_report, in the formats of
// graph.php. Its own code fails on an empty period, stacks every area, and draws a gap as 0.

function gmond_batch_export($traces, $definitions, $graph, $title) {
  global $user;
  $rows = $traces ? gmond_batch_rows($traces, $definitions, $graph) : array();
  if ($user['csv_output']) {
    header('Content-Type: text/csv; charset=utf-8');
    header('Content-Disposition: attachment; filename="ganglia-metrics.csv"');
    print gmond_batch_csv($traces, $rows);
    return;
  }
  header('Content-Type: application/json');
  if ($user['flot_output']) {
    print json_encode($rows ? gmond_batch_flot($traces, $rows, $title) : gmond_batch_empty_flot($title));
  } else {
    print json_encode($rows ? gmond_batch_json($traces, $rows) : array());
  }
}

// By time, each trace's value or null. A period without any figure has no rows.
function gmond_batch_rows($traces, $definitions, $graph) {
  global $user;
  $arguments = $definitions;
  if (isset($_GET['maxrows'])) {
    $arguments .= '--maxrows ' . min(max((int) $_GET['maxrows'], 10), 100000) . ' ';
  } elseif ($user['step'] >= 1) {
    $arguments .= '--maxrows 100000 --step ' . (int) $user['step'] . ' ';
  }
  foreach ($traces as $trace) {
    $arguments .= "XPORT:{$trace['name']}" . ($user['flot_output'] ? '_height ' : ' ');
  }
  $xml = simplexml_load_string(gmond_batch_rrdtool('xport', $arguments, $graph));
  if (!$xml) {
    return array();
  }
  $rows = array();
  $has_figures = false;
  $time = (int) $xml->meta->start;
  foreach ($xml->data->row as $row) {
    foreach ($row->v as $cell) {
      $is_known = is_numeric((string) $cell);
      $rows[$time][] = $is_known ? (float) $cell : null;
      $has_figures = $has_figures || $is_known;
    }
    $time += (int) $xml->meta->step;
  }
  return $has_figures ? $rows : array();
}

function gmond_batch_csv($traces, $rows) {
  $text = 'Timestamp';
  foreach ($traces as $trace) {
    // A spreadsheet would run a name that begins like a formula.
    $label = preg_replace('/^[=+@-]/', "'$0", $trace['label']);
    $text .= ',' . (strpbrk($label, ',"') ? '"' . str_replace('"', '""', $label) . '"' : $label);
  }
  foreach ($rows as $time => $values) {
    $text .= "\n" . date('c', $time);
    foreach ($values as $value) {
      $text .= ',' . ($value === null ? 'NaN' : $value);
    }
  }
  return "$text\n";
}

function gmond_batch_json($traces, $rows) {
  $series = array();
  foreach ($traces as $index => $trace) {
    $series[] = array(
      'ds_name' => $trace['name'],
      'cluster_name' => '',
      'graph_type' => in_array($trace['shape'], array('stack', 'area')) ? 'stack' : 'line',
      'host_name' => '',
      'metric_name' => $trace['label'],
      'color' => "#{$trace['colour']}",
      'datapoints' => array_map(null, array_column($rows, $index), array_keys($rows)),
    );
  }
  return $series;
}

// The series that Inspect draws with the Flot library.
function gmond_batch_flot($traces, $rows, $title) {
  $stacked = array_keys(array_column($traces, 'shape'), 'stack');
  $last = max(array_keys(array_filter($rows, 'gmond_batch_has_figure')));
  $series = array();
  foreach ($traces as $index => $trace) {
    if (!gmond_batch_has_figure(array_column($rows, $index))) {
      continue;
    }
    // Inspect puts a label into the page as HTML.
    $label = strtr($trace['label'], array('<' => '‹', '>' => '›'));
    $one = array('label' => $label, 'color' => "#{$trace['colour']}", 'graph_title' => $title);
    $below_and_above = $trace['shape'] == 'stack' ? array_flip($stacked) : array();
    foreach ($rows as $time => $values) {
      $value = $values[$index];
      if ($value === null && gmond_batch_has_figure(array_intersect_key($values, $below_and_above))) {
        $value = 0;  // A layer of no height, since Flot would cut a gap through the whole stack.
      } elseif ($value === null) {
        // Any text is a gap to Flot. Inspect turns "NaN" into 0, except after the last figure.
        $value = $time > $last ? 'NaN' : 'unknown';
      }
      $one['data'][] = array($time * 1000, $value);
    }
    // Inspect fills each series that has a stack, and adds up those that have the same one.
    if ($trace['shape'] == 'stack') {
      $one['stack'] = '1';
    } elseif ($trace['shape'] == 'area') {
      $one['stack'] = $trace['name'];
    }
    $series[] = $one;
  }
  return $series;
}

// One series of nothing. Without any, Inspect would keep the title of the graph that it showed before.
function gmond_batch_empty_flot($title) {
  return array(array(
    'label' => 'No figures',
    'graph_title' => "$title: no figures in this period",
    'data' => array(array(time() * 1000, 'NaN')),
  ));
}

function gmond_batch_has_figure($values) {
  return (bool) array_filter($values, 'is_numeric');
}
