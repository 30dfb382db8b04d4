<?php
// Written by gmond-batch graphs.
//
// Finds and reads the RRD files of the reports named batch_*_report. ganglia-web's own way with a
// JSON report reads the cluster's sums, in which gmetad writes 0 for what no host reports. These
// functions read the files of the host that publishes the scheduler, where that is a gap.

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

// The traces that have a file, each with the 'name' of its values, and the arguments that define those.
function gmond_batch_define_traces($traces, $folders) {
  $defined = array();
  $arguments = '';
  foreach ($traces as $index => $trace) {
    $name = "t$index";
    if (!$definition = gmond_batch_define($name, $trace['metric'], $folders)) {
      continue;
    }
    $arguments .= $definition;
    if ($trace['less'] && $part = gmond_batch_define("{$name}_part", $trace['less'], $folders)) {
      $arguments .= "{$part}CDEF:{$name}_rest=$name,{$name}_part,0,ADDNAN,-,0,MAX ";
      $name .= '_rest';
    }
    if ($trace['when']) {
      $arguments .= "CDEF:{$name}_when=" . gmond_batch_when($name, $trace, $folders) . ' ';
      $name .= '_when';
    }
    $defined[] = array('name' => $name) + $trace;
  }
  return array($defined, $arguments);
}

// The arguments that define how high each trace is drawn: its value, but for a stack of users or accounts.
// A point that covers many polls is the average of the known ones, so two users who held the same GPUs
// in turn would add up to twice as many. There the stack is shrunk to the cluster's metric, $whole.
function gmond_batch_define_heights($traces, $whole, $folders) {
  $names = array_column($traces, 'name', 'metric');
  $arguments = $shrunk = '';
  if (isset($names[$whole]) && $parts = array_diff($names, array($names[$whole]))) {
    $step = gmond_batch_step($whole, $folders);
    $arguments .= 'CDEF:stacked=0,' . implode(',ADDNAN,', $parts) . ',ADDNAN ';
    $arguments .= "CDEF:scale=STEPWIDTH,$step,GT,stacked,$names[$whole],GT,*,$names[$whole],stacked,/,1,IF ";
    $shrunk = ',scale,*';
  }
  foreach ($traces as $trace) {
    $arguments .= "CDEF:{$trace['name']}_height={$trace['name']}" . ($trace['shape'] == 'stack' ? "$shrunk " : ' ');
  }
  return $arguments;
}

// The expression for the share of the time in which a flag was 1, was 0, or was not reported.
function gmond_batch_when($name, $trace, $folders) {
  $while_known = array('yes' => $name, 'no' => "1,$name,-", 'absent' => '0');
  $while_absent = $trace['when'] == 'absent' ? 1 : 0;
  // The newest rows are unknown only because gmetad has yet to write them.
  $written = time() - 2 * gmond_batch_step($trace['metric'], $folders) - 5;
  return "$name,UN,TIME,$written,LT,$while_absent,UNKN,IF,{$while_known[$trace['when']]},IF";
}

// The seconds between gmetad's updates of a metric's file.
function gmond_batch_step($metric, $folders) {
  global $conf;
  static $steps = array();
  foreach ($folders as $folder) {
    if (!isset($steps[$metric]) && is_file("$folder/$metric.rrd")) {
      $info = gmond_batch_run("{$conf['rrdtool']} info " . escapeshellarg("$folder/$metric.rrd"));
      $steps[$metric] = preg_match('/^step = (\d+)$/m', $info, $found) ? $found[1] : 15;
    }
  }
  return $steps[$metric];
}

// What one of rrdtool's commands prints for the graph's period.
function gmond_batch_rrdtool($verb, $arguments, $graph) {
  global $conf, $rrd_options;
  $zone = empty($_SESSION['tz']) ? '' : 'TZ=' . escapeshellarg($_SESSION['tz']);
  $period = '--start ' . escapeshellarg($graph['start']) . ' --end ' . escapeshellarg($graph['end']);
  return gmond_batch_run("$zone {$conf['rrdtool']} $verb $rrd_options $period $arguments");
}

// What a command prints. rrdtool fails at once on a file that gmetad is just writing.
function gmond_batch_run($command) {
  for ($try = 0; $try < 3; $try++) {
    $lines = array();
    exec($command, $lines, $failed);
    if (!$failed) {
      return implode("\n", $lines);
    }
  }
  return '';
}

// The TOTAL or MAXIMUM over the period, by name, for those of the $names that have figures in it.
function gmond_batch_measure($names, $function, $definitions, $graph) {
  if (!$names) {
    return array();
  }
  foreach ($names as $name) {
    $definitions .= "VDEF:{$name}_measure=$name,$function PRINT:{$name}_measure:'$name %.3lf' ";
  }
  $printed = gmond_batch_rrdtool('graph /dev/null', $definitions, $graph);
  preg_match_all('/^(\w+) ([\d.]+)$/m', $printed, $found);
  return array_combine($found[1], array_map('floatval', $found[2]));
}

// The traces of the busiest queues, users or accounts of the period, and a note if there are more.
function gmond_batch_compare($traces, $subjects, $folders, $graph) {
  $prefix = $subjects['prefix'];
  $pattern = "/^{$prefix}([\\w.-]+)_{$traces[0]['metric']}\\.rrd$/D";
  $names = array();
  foreach (array_filter($folders, 'is_dir') as $folder) {
    $names = array_merge($names, preg_filter($pattern, '$1', scandir($folder)));
  }
  $ranked = gmond_batch_rank(array_unique($names), $subjects, $folders, $graph);
  $shown = array_slice($ranked, 0, count($subjects['colours']));
  sort($shown, SORT_STRING);
  $compared = array();
  foreach ($shown as $index => $name) {
    $label = gmond_batch_spelling($name, $subjects['spellings']);
    foreach ($traces as $trace) {
      $trace['metric'] = "$prefix{$name}_{$trace['metric']}";
      $trace['label'] = trim("$label {$trace['label']}");
      $trace['colour'] = $subjects['colours'][$index];
      $compared[] = $trace;
    }
  }
  if (!empty($subjects['whole'])) {
    $compared[] = $subjects['whole'];
  }
  $note = sprintf("COMMENT:'The busiest %d of %d\\r'", count($shown), count($ranked));
  return array($compared, count($ranked) > count($shown) ? $note : '');
}

// The scheduler's spelling of a name that was cleaned for a metric: with "_" for each odd character,
// and a hash. $spellings has those known at installation. Of a user who came later, such as
// ann@example.org or o'brien, the hash proves the right guess.
function gmond_batch_spelling($name, $spellings) {
  if (isset($spellings[$name])) {
    return $spellings[$name];
  }
  if (!preg_match('/^(.*)\.h([0-9a-f]{10})$/', $name, $parts)) {
    return $name;
  }
  list(, $cleaned, $hash) = $parts;
  foreach (str_split('@\\ \'!"#$%&()*+,/:;<=>?[]^`{|}~') as $odd) {
    $guesses = array(strtr($cleaned, '_', $odd));
    foreach (array_keys(str_split($cleaned), '_') as $position) {
      $guesses[] = substr_replace($cleaned, $odd, $position, 1);
    }
    foreach ($guesses as $guess) {
      if (substr(hash('sha256', $guess), 0, 10) === $hash) {
        return $guess;
      }
    }
  }
  return $name;
}

// The names that have figures in the period, the busiest first.
function gmond_batch_rank($names, $subjects, $folders, $graph) {
  $totals = array();
  // Some at a time, as a command's length is limited.
  foreach (array_chunk($names, 50) as $chunk) {
    $definitions = '';
    $owners = array();
    foreach ($chunk as $index => $name) {
      foreach ($subjects['ranked_by'] as $key) {
        if ($definition = gmond_batch_define("s{$index}_$key", "{$subjects['prefix']}{$name}_$key", $folders)) {
          $definitions .= $definition;
          $owners["s{$index}_$key"] = $name;
        }
      }
    }
    foreach (gmond_batch_measure(array_keys($owners), 'TOTAL', $definitions, $graph) as $value => $total) {
      $name = $owners[$value];
      $totals[$name] = $total + (isset($totals[$name]) ? $totals[$name] : 0);
    }
  }
  arsort($totals);
  return array_map('strval', array_keys($totals));
}
