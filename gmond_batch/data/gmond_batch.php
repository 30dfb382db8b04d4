<?php
// Written by gmond-batch graphs.
//
// Draws the reports named batch_*_report. ganglia-web's own way with a JSON report reads the
// cluster's sums, in which gmetad writes 0 for what no host reports. This reads the files of the
// host that publishes the scheduler, where that is a gap.

// The figures are the cluster's on a host's page too. graph.php puts this before the title.
if ($context == 'cluster' || $context == 'host') {
  $title = $user['clustername'];
}

function gmond_batch_draw(&$graph, $file) {
  global $size;
  $report = json_decode(file_get_contents($file), true);
  $chart = $report['gmond_batch'];
  $folders = gmond_batch_folders($chart['publisher']);
  $traces = $chart['traces'];
  $note = '';
  if (isset($chart['subjects'])) {
    list($traces, $note) = gmond_batch_compare($traces, $chart['subjects'], $folders, $graph);
  }

  $unit = $report['vertical_label'];
  $graph['title'] = $report['title'];
  $graph['vertical-label'] = $unit;
  $graph['lower-limit'] = '0';
  // Without an exponent of 0, the axis would call 0.8 jobs "800 m".
  $graph['extras'] = $unit == 'bytes' ? '--base 1024' : '--units-exponent 0';
  if (!in_array($size, array('large', 'xlarge', 'xxlarge'))) {
    $graph['extras'] .= ' --font LEGEND:7 --font TITLE:8';
  }
  if ($size != 'small') {
    // One size for the whole image, whatever its legend, so that a page has no holes.
    $graph['extras'] .= ' --full-size-mode';
    $graph['width'] += 97;
    $graph['height'] += 135 + 14 * max(count($traces) - 8, 0);
  }
  // The axis reaches at least so far, and has enough decimals, that no two of its labels are alike.
  $graph['upper-limit'] = $unit == 'percent' ? '100' : pow(10, 1 - $chart['digits']);
  if ($chart['digits'] > 1) {
    $graph['left-axis-format'] = "%.{$chart['digits']}lf";
  }
  $series = gmond_batch_series($traces, $folders, $unit, $chart['digits']);
  // The rule is invisible: a graph must have something to draw.
  $nothing = "HRULE:0#FFFFFF00 COMMENT:'No figures in this period'";
  $graph['series'] = $series ? "$series $note " : $nothing;
}

// The folders of the hosts that have, or had, the metric $publisher. Else that of the sums.
function gmond_batch_folders($publisher) {
  global $context, $rrd_dir;
  if ($context != 'cluster' && $context != 'host') {
    return array($rrd_dir);
  }
  $cluster = dirname($rrd_dir);
  if (!$publisher || !is_dir($cluster)) {
    return array("$cluster/__SummaryInfo__");
  }
  $folders = array();
  foreach (array_diff(scandir($cluster), array('.', '..', '__SummaryInfo__')) as $host) {
    if (is_file("$cluster/$host/$publisher.rrd")) {
      $folders[] = "$cluster/$host";
    }
  }
  return $folders;
}

// rrdtool's arguments that define $name as a metric, or '' if it has no file.
// At each moment the value is that of the first host that knows it, so a publisher may move.
function gmond_batch_define($name, $metric, $folders) {
  $arguments = '';
  $value = 'UNKN';
  foreach ($folders as $index => $folder) {
    if (!is_file("$folder/$metric.rrd")) {
      continue;
    }
    $file = escapeshellarg(str_replace(':', '\:', "$folder/$metric.rrd"));
    $own = "{$name}_$index";
    $arguments .= "DEF:$own=$file:sum:AVERAGE ";
    if (basename($folder) == '__SummaryInfo__') {
      $arguments .= "DEF:{$own}_hosts=$file:num:AVERAGE ";
      $value = "{$own}_hosts,0,GT,$own,UNKN,IF";
    } else {
      $value .= ",DUP,UN,EXC,$own,EXC,IF";
    }
  }
  return $arguments ? "{$arguments}CDEF:$name=$value " : '';
}

// The traces that have a file, each with its row of the legend.
// ganglia-web's CSV export needs AREA, STACK and LINE to be quoted just so.
function gmond_batch_series($traces, $folders, $unit, $digits) {
  $width = max(array_merge(array(0), array_map('strlen', array_column($traces, 'label'))));
  $definitions = $drawing = '';
  $stack = 'AREA';
  foreach ($traces as $index => $trace) {
    $name = "t$index";
    if (!$definition = gmond_batch_define($name, $trace['metric'], $folders)) {
      continue;
    }
    $definitions .= $definition;
    if ($trace['less'] && $part = gmond_batch_define("{$name}_part", $trace['less'], $folders)) {
      $definitions .= "{$part}CDEF:{$name}_rest=$name,{$name}_part,0,ADDNAN,-,0,MAX ";
      $name .= '_rest';
    }
    $words = array('stack' => $stack, 'area' => 'AREA', 'line' => 'LINE2', 'dashes' => 'LINE2');
    $stack = $trace['shape'] == 'stack' ? 'STACK' : $stack;
    $label = str_pad($trace['label'], $width);
    $drawing .= "{$words[$trace['shape']]}:'$name'#{$trace['colour']}:'$label'";
    $drawing .= $trace['shape'] == 'dashes' ? ':dashes ' : ' ';
    $drawing .= gmond_batch_legend($name, $unit, $digits);
  }
  // "Last", not "Now": in an outage it is the value from before the gap.
  $heading = str_repeat(' ', $width + 5) . vsprintf('%10s%10s%10s%10s', array('Last', 'Min', 'Avg', 'Max'));
  return $definitions ? "{$definitions}COMMENT:'$heading\\l' $drawing" : '';
}

// One row's figures. Only bytes get a prefix such as "G", and waits are hours:minutes:seconds.
function gmond_batch_legend($name, $unit, $digits) {
  global $user;
  // An export has no legend, and fails on one with durations.
  if ($user['csv_output'] || $user['json_output'] || $user['flot_output'] || $user['graphlot_output']) {
    return '';
  }
  $arguments = $formatter = '';
  $format = $unit == 'bytes' ? '%8.1lf%s' : "%9.{$digits}lf";
  if ($unit == 'seconds' && $digits == 0) {
    $arguments = "CDEF:{$name}_ms=$name,1000,* ";
    list($name, $format, $formatter) = array("{$name}_ms", '%3H\:%02m\:%02s', ':valstrfduration');
  }
  foreach (array('LAST' => 'g', 'MINIMUM' => 'g', 'AVERAGE' => 'g', 'MAXIMUM' => 'l') as $figure => $end) {
    $arguments .= "VDEF:{$name}_$figure=$name,$figure ";
    $arguments .= "GPRINT:{$name}_$figure:' $format\\$end'$formatter ";
  }
  return $arguments;
}

// The traces of the busiest queues, users or accounts of the period, and a note if there are more.
function gmond_batch_compare($traces, $subjects, $folders, $graph) {
  $prefix = $subjects['prefix'];
  $pattern = "/^{$prefix}([\\w.-]+)_{$traces[0]['metric']}\\.rrd$/D";
  $names = array();
  foreach ($folders as $folder) {
    $names = array_merge($names, preg_filter($pattern, '$1', is_dir($folder) ? scandir($folder) : array()));
  }
  $ranked = gmond_batch_rank(array_unique($names), $subjects, $folders, $graph);
  $shown = array_slice($ranked, 0, count($subjects['colours']));
  sort($shown, SORT_STRING);
  $compared = array();
  foreach ($shown as $index => $name) {
    $label = strlen($name) > 20 ? substr($name, 0, 10) . '..' . substr($name, -8) : $name;
    foreach ($traces as $trace) {
      $trace['metric'] = "$prefix{$name}_{$trace['metric']}";
      $trace['label'] = trim("$label {$trace['label']}");
      $trace['colour'] = $subjects['colours'][$index];
      $compared[] = $trace;
    }
  }
  $note = sprintf("COMMENT:'The busiest %d of %d\\r'", count($shown), count($ranked));
  return array($compared, count($ranked) > count($shown) ? $note : '');
}

// The names that have figures in the period, the busiest first.
function gmond_batch_rank($names, $subjects, $folders, $graph) {
  global $conf, $rrd_options;
  $command = empty($_SESSION['tz']) ? '' : 'TZ=' . escapeshellarg($_SESSION['tz']) . ' ';
  $command .= "{$conf['rrdtool']} graph /dev/null $rrd_options";
  $command .= ' --start ' . escapeshellarg($graph['start']) . ' --end ' . escapeshellarg($graph['end']);
  $totals = array();
  // Some at a time, as a command's length is limited.
  foreach (array_chunk($names, 50) as $chunk) {
    $arguments = '';
    foreach ($chunk as $index => $name) {
      foreach ($subjects['ranked_by'] as $key) {
        $value = "s{$index}_$key";
        if ($definition = gmond_batch_define($value, "{$subjects['prefix']}{$name}_$key", $folders)) {
          $arguments .= "{$definition}VDEF:{$value}_sum=$value,TOTAL PRINT:{$value}_sum:'$name %.0lf' ";
        }
      }
    }
    preg_match_all('/^(\S+) (\d+)$/m', (string) shell_exec("$command $arguments"), $lines, PREG_SET_ORDER);
    foreach ($lines as $line) {
      $totals[$line[1]] = $line[2] + (isset($totals[$line[1]]) ? $totals[$line[1]] : 0);
    }
  }
  arsort($totals);
  return array_map('strval', array_keys($totals));
}
