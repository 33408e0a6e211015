// Numbers, times and settings in words. Times are UTC.

const MINUTE = 60_000,
  HOUR = 60 * MINUTE,
  DAY = 24 * HOUR;
const NO_FAMILY = "none";

const whole = (n) => n.toLocaleString("en");
const number = (x) => String(Number(x.toPrecision(6)));
const count = (n, one, many = `${one}s`) => `${whole(n)} ${n === 1 ? one : many}`;

function moment(ts) {
  return new Date(ts)
    .toISOString()
    .replace("T", " ")
    .replace(/( 00:00:00\.000|:00\.000|\.000)?Z$/, "");
}

function period(from, to) {
  const [first, last] = [moment(from), moment(to)];
  return `${first} to ${first.slice(0, 11) === last.slice(0, 11) && last.length > 11 ? last.slice(11) : last}`;
}

/** A mark on an axis whose marks are `step` apart. */
function mark(ts, step) {
  const date = new Date(ts),
    clock = date.toISOString().slice(11, 23);
  const day = (options) => date.toLocaleDateString("en-GB", { timeZone: "UTC", ...options });
  if (step >= 360 * DAY) return day({ year: "numeric" });
  if (step >= 28 * DAY) return day({ month: "short", year: "numeric" });
  if (ts % DAY === 0 && step >= MINUTE) return day({ day: "numeric", month: "short" });
  return clock.slice(0, step >= MINUTE ? 5 : step >= 1000 ? 8 : 12);
}

/** At most `most` round times from `first` to `last`, each with its label. */
function marks(first, last, most) {
  const seconds = [1, 2, 5, 10, 15, 30];
  const steps = [1, 5, 20, 100, 250, ...seconds.map((n) => n * 1000), ...seconds.map((n) => n * MINUTE)];
  steps.push(...[1, 2, 3, 6, 12, 24, 48, 168, 336].map((n) => n * HOUR));
  const least = (last - first) / most,
    step = steps.find((length) => length >= least),
    found = [];
  if (step) {
    for (let ts = Math.ceil(first / step) * step; ts <= last; ts += step) found.push([ts, mark(ts, step)]);
    return found;
  }
  const months = [1, 2, 3, 6, 12, 24, 60, 120, 600].find((n) => n * 31 * DAY >= least) ?? 2400;
  for (let month = 0, ts = first; ts <= last; month += months) {
    ts = Date.UTC(Math.floor(new Date(first).getUTCFullYear() / 200) * 200, month);
    if (first <= ts && ts <= last) found.push([ts, mark(ts, months * 30 * DAY)]);
  }
  return found;
}

const streamList = ({ streams, size }) => [
  streams.map((stream, i) => [i ? ", " : null, named(stream)]),
  size > streams.length && ", …",
];

/** What the lines are, if they are not the reported values. */
function comparedAs(rules) {
  const what = { value: "values", change: "changes", relative_change: "relative changes" }[rules.compare];
  const from = rules.compare === "value" ? "" : " from tick to tick";
  return (
    what + from + (rules.scale ? `, in units of each stream’s root mean square over ${count(rules.scale, "tick")}` : "")
  );
}

function clusterMeans(rules) {
  const what = (rules.scale ? "scaled " : "") + rules.compare.replace("_", " ");
  const filters = present([
    rules.only_above != null && `values above ${rules.only_above}`,
    rules.only_below != null && `values below ${rules.only_below}`,
    rules.min_move != null && `streams that moved by more than ${rules.min_move}`,
  ]);
  return (
    `A cluster is ${rules.min_streams} or more streams whose ${what}s stay within ${rules.alpha} of each other for ` +
    `${count(rules.min_ticks, "tick")} or longer${filters.length ? `, counting only ${filters.join(" and ")}` : ""}. ` +
    "Clusters that overlap and last make a family."
  );
}
