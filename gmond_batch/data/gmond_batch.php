<?php
// Written by gmond-batch graphs.
//
// Draws the reports named batch_*_report, by describing them to graph.php as rrdtool's arguments.

require_once __DIR__ . '/gmond_batch_read.php';
require_once __DIR__ . '/gmond_batch_export.php';

// The figures are the cluster's on a host's page too. graph.php puts this before the title.
if ($context == 'cluster' || $context == 'host') {
  $title = $user['clustername'];
}

function gmond_batch_draw(&$graph, $file) {
  global $user;
  $report = json_decode(file_get_contents($file), true);
  $chart = $report['gmond_batch'];
  $unit = $report['vertical_label'];
  $folders = gmond_batch_folders($chart['publisher']);
  $traces = $chart['traces'];
  $note = $whole = '';
  if (isset($chart['subjects'])) {
    list($traces, $note) = gmond_batch_compare($traces, $chart['subjects'], $folders, $graph);
    $whole = empty($chart['subjects']['whole']) ? '' : $chart['subjects']['whole']['metric'];
  }
  list($traces, $definitions) = gmond_batch_define_traces($traces, $folders);
  $definitions .= gmond_batch_define_heights($traces, $whole, $folders);
  if ($user['csv_output'] || $user['json_output'] || $user['flot_output']) {
    gmond_batch_export($traces, $definitions, $graph, "{$chart['title']} ($unit)");
    exit;
  }

  // A trace without a figure in the period would be a row of "-nan" in the legend.
  $traces = array_column($traces, null, 'name');
  $peaks = gmond_batch_measure(array_keys($traces), 'MAXIMUM', $definitions, $graph);
  $traces = array_values(array_intersect_key($traces, $peaks));

  $graph['title'] = gmond_batch_quotable($chart['title']);
  gmond_batch_size($graph, count($traces));
  $divisor = 1;
  $is_wait = $unit == 'seconds' && $chart['digits'] == 0;
  if ($is_wait) {
    list($unit, $divisor) = gmond_batch_wait_unit($peaks);
  }
  gmond_batch_axis($graph, $unit, $is_wait ? 1 : $chart['digits']);
  if (!$traces) {
    // The rule is invisible: a graph must have something to draw.
    $graph['series'] = "HRULE:0#FFFFFF00 COMMENT:'No figures in this period'";
    return;
  }
  $format = $unit == 'bytes' ? '%8.1lf%s' : "%9.{$chart['digits']}lf";
  $drawing = gmond_batch_drawing($traces, $divisor, $is_wait ? null : $format);
  $graph['series'] = "$definitions $drawing $note ";
}

function gmond_batch_size(&$graph, $legend_rows) {
  global $size;
  $graph['extras'] = '';
  if (!in_array($size, array('large', 'xlarge', 'xxlarge'))) {
    $graph['extras'] .= ' --font LEGEND:7 --font TITLE:8';
  }
  if ($size != 'small') {
    // One size for the whole image, whatever its legend, so that a page has no holes.
    $graph['extras'] .= ' --full-size-mode';
    $graph['width'] += 97;
    $graph['height'] += 135 + 14 * max($legend_rows - 8, 0);
  }
}

function gmond_batch_axis(&$graph, $unit, $digits) {
  $graph['vertical-label'] = $unit;
  $graph['lower-limit'] = '0';
  // Without an exponent of 0, the axis would call 0.8 jobs "800 m".
  $graph['extras'] .= $unit == 'bytes' ? ' --base 1024' : ' --units-exponent 0';
  // The axis reaches at least so far, and has enough decimals, that no two of its labels are alike.
  $graph['upper-limit'] = $unit == 'percent' ? '100' : pow(10, 1 - $digits);
  if ($digits > 1) {
    $graph['left-axis-format'] = "%.{$digits}lf";
  }
}

// The unit for an axis of waits, and the seconds in it. Hours begin at a longest wait of two.
function gmond_batch_wait_unit($peaks) {
  return $peaks && max($peaks) >= 7200 ? array('hours', 3600) : array('minutes', 60);
}

// rrdtool's arguments that draw each trace, divided by $divisor, with its row of the legend.
function gmond_batch_drawing($traces, $divisor, $format) {
  $labels = array_map('gmond_batch_letters', array_column($traces, 'label'));
  $width = max(array_map('count', $labels));
  // "Last", not "Now": in an outage it is the value from before the gap.
  $heading = str_repeat(' ', $width + 5) . sprintf('%10s%10s%10s%10s', 'Last', 'Min', 'Avg', 'Max');
  $arguments = "COMMENT:'$heading\\l' ";
  $verbs = array('stack' => 'AREA', 'area' => 'AREA', 'line' => 'LINE2', 'dashes' => 'LINE2');
  foreach ($traces as $index => $trace) {
    $name = $trace['name'];
    $label = addcslashes(gmond_batch_quotable(implode(array_pad($labels[$index], $width, ' '))), ':');
    $arguments .= "CDEF:{$name}_drawn={$name}_height,$divisor,/ ";
    $arguments .= "{$verbs[$trace['shape']]}:'{$name}_drawn'#{$trace['colour']}:'$label'";
    $arguments .= $trace['shape'] == 'dashes' ? ':dashes ' : ' ';
    $arguments .= gmond_batch_legend($name, $format);
    if ($trace['shape'] == 'stack') {
      $verbs['stack'] = 'STACK';
    }
  }
  return $arguments;
}

// One row's figures. Without a $format they are waits, as hours:minutes:seconds.
function gmond_batch_legend($name, $format) {
  $arguments = $formatter = '';
  if (!$format) {
    $arguments = "CDEF:{$name}_ms=$name,1000,* ";
    list($name, $format, $formatter) = array("{$name}_ms", '%3H\:%02m\:%02s', ':valstrfduration');
  }
  foreach (array('LAST' => 'g', 'MINIMUM' => 'g', 'AVERAGE' => 'g', 'MAXIMUM' => 'l') as $figure => $end) {
    $arguments .= "VDEF:{$name}_$figure=$name,$figure ";
    $arguments .= "GPRINT:{$name}_$figure:' $format\\$end'$formatter ";
  }
  return $arguments;
}

// A label's characters, without its middle if the legend has no room for all.
function gmond_batch_letters($label) {
  $letters = preg_split('//u', $label, -1, PREG_SPLIT_NO_EMPTY);
  if (count($letters) <= 26) {
    return $letters;
  }
  return array_merge(array_slice($letters, 0, 14), array('…'), array_slice($letters, -11));
}

// graph.php hands texts to a shell in single quotes, and rrdtool reads a backslash as a code.
// Both characters are drawn as their look-alikes.
function gmond_batch_quotable($text) {
  return strtr($text, array("'" => '’', '\\' => '∖'));
}
